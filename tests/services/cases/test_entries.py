"""A batch's new images are committed in groups, with the same outcome as one at a time."""

import random

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from classifier.imaging import sources
from classifier.models import AuditEvent, Batch, Case, Exposure, PendingRemoval, Priority, Upload, Worker
from classifier.radiology.incoming import IncomingReport
from classifier.services.cases import batches, corrections, entries, intake
from classifier.services.radiology import intake as report_intake
from classifier.services.shared import files, wakeups
from classifier.services.shared.errors import Refusal, StorageDown
from tests.support import phantom, records

LARGER_THAN_AN_ICON = phantom.chest(size=(260, 260))


def image(number, **tags):
    pixels = phantom.marked(LARGER_THAN_AN_ICON, number)
    return phantom.dicom(pixels, **tags) if tags else phantom.png(pixels)


def add(user, contents, expected=100, **typed):
    sender = batches.sender_of(batches.open_batch(user, expected), Upload.Route.API, **typed)
    return list(entries.add((sender, sources.triage(f"{n}.dcm", data)) for n, data in enumerate(contents)))


def awkward_file(dice):
    """Return a random file from a small pool, so that repeats, shared ids and shared studies are common."""
    number, study = dice.randrange(25), dice.randrange(8)
    tags = {
        "PatientID": dice.choice([f"P{study // 2}", f"p{study // 2}", ""]),
        "PatientBirthDate": dice.choice(["", "19500304", "19610506"]),
        "InstitutionName": dice.choice(["North", "South"]),
        "AccessionNumber": f"A{study}",
        "StudyInstanceUID": f"2.25.1{study}",
        "SOPInstanceUID": f"2.25.2{number}",
    }
    return dice.choices([image(number, **tags), image(number % 6), b"not an image"], [12, 4, 1])[0]


def what_was_filed():
    cases = list(Case.objects.order_by("pk"))

    def first_sharing(case, field):
        return next(at for at, each in enumerate(cases) if getattr(each, field) == getattr(case, field))

    return {
        "cases": [
            (
                (case.sha256, case.patient_id, case.accession, case.patient_unclear, case.priority),
                (first_sharing(case, "patient_key"), first_sharing(case, "study_id")),
                sorted(case.radiology_reports.values_list("text", flat=True)),
                files.is_intact(case),
            )
            for case in cases
        ],
        "uploads": list(
            Upload.objects.values_list("path", "outcome", "reason", "case__sha256", "shows_case")
        ),
        "records": [model.objects.count() for model in (AuditEvent, Exposure, PendingRemoval)],
    }


@pytest.mark.parametrize("seed", range(4))
def test_groups_file_everything_as_single_files_would(admin, monkeypatch, seed):
    dice = random.Random(seed)
    contents = [awkward_file(dice) for _ in range(45)]
    contents[30] = image(98, PatientID="P0", StudyInstanceUID="2.25.10", SOPInstanceUID="2.25.98")
    earlier = records.queued(admin, data=image(99, PatientID="P0", StudyInstanceUID="2.25.10"))
    corrections.correct(admin.user, earlier, {"patient_id": "Corrected"}, True)
    reports = [IncomingReport(f"Chest X-ray {n}. No pneumonia.", accessions=(f"A{n}",)) for n in range(8)]
    report_intake.receive(reports, "api")
    filed = []
    for size in (1, 20):
        monkeypatch.setattr(entries, "GROUP_FILES", size)
        with transaction.atomic():
            add(admin.user, contents, expected=0)
            filed.append(what_was_filed())
            transaction.set_rollback(True)

    assert filed[0] == filed[1]
    assert len(filed[0]["cases"]) > 25
    assert [facts[1] for facts, *_ in filed[0]["cases"]].count("Corrected") >= 2
    assert any(texts for _, _, texts, _ in filed[0]["cases"])


def test_a_group_needs_far_fewer_queries_for_each_image(admin):
    with CaptureQueriesContext(connection) as alone:
        records.queued(admin, batch=batches.open_batch(admin.user, 100))
    with CaptureQueriesContext(connection) as together:
        add(admin.user, map(image, range(1000, 1020)))

    assert len(together) / 20 < len(alone) / 3


def test_a_large_file_is_stored_before_the_next_is_read(admin, monkeypatch):
    monkeypatch.setattr(entries, "GROUP_BYTES", 1)
    stored = []

    add(admin.user, (stored.append(Case.objects.count()) or image(n) for n in range(3)))

    assert stored == [0, 1, 2]


def test_a_file_that_someone_else_sends_meanwhile_makes_one_case(admin, clinician, monkeypatch):
    write = files.write

    def send_and_write(key, data):
        monkeypatch.setattr(files, "write", write)
        records.queued(clinician, data=image(1))
        write(key, data)

    monkeypatch.setattr(files, "write", send_and_write)

    uploads = add(admin.user, map(image, range(3)))

    assert [each.outcome for each in uploads] == ["new", "duplicate", "new"]
    assert [files.is_intact(case) for case in Case.objects.all()] == [True] * 3


def test_a_storage_failure_leaves_nothing_of_its_group(admin, monkeypatch):
    write, keys = files.write, []

    def fail_the_third(key, data):
        keys.append(key)
        if len(keys) == 3:
            raise OSError
        write(key, data)

    monkeypatch.setattr(files, "write", fail_the_third)

    with pytest.raises(StorageDown):
        add(admin.user, map(image, range(5)))

    assert (Case.objects.count(), Upload.objects.count()) == (0, 0)
    assert not any(map(files.exists, keys))


def test_erasing_a_batch_during_its_upload_leaves_no_file(admin, monkeypatch):
    write, keys = files.write, []

    def erase_and_write(key, data):
        keys.append(key)
        Batch.objects.all().delete()
        write(key, data)

    monkeypatch.setattr(files, "write", erase_and_write)

    with pytest.raises(Refusal, match="erased"):
        add(admin.user, map(image, range(3)))

    assert list(map(files.exists, keys)) == [False] * 3


def test_only_a_senders_first_few_images_are_urgent(admin):
    add(admin.user, map(image, range(8)), expected=0)

    priorities = list(Case.objects.order_by("pk").values_list("priority", flat=True))
    assert priorities == [Priority.SINGLE] * intake.FEW_FILMS + [Priority.BULK] * (8 - intake.FEW_FILMS)


def test_a_group_wakes_every_process_unless_there_was_a_backlog(admin, monkeypatch):
    for pid in range(3):
        Worker.objects.create(id=f"{pid:032}", node="test", pid=pid, seen_at=timezone.now())
    woken = []
    monkeypatch.setattr(wakeups, "wake", lambda queue, times: woken.append(times))

    add(admin.user, map(image, range(2 * entries.GROUP_FILES)))

    assert woken == [3]
