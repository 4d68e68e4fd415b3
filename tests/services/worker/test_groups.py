"""Bulk cases are claimed and stored in groups."""

import random
import sys
from datetime import timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.db import connection, transaction
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext
from pydicom import uid

from classifier.models import (
    CachedPicture,
    Case,
    Copy,
    Delivery,
    Event,
    ModelVersion,
    Overlay,
    Peer,
    Prediction,
    ShadowJob,
    TrainedFilm,
    TrainedPatient,
    Upload,
    Webhook,
    Worker,
)
from classifier.network.results import Held
from classifier.services.cases import batches, erasure
from classifier.services.shared import files
from classifier.services.worker import outcomes, scoring
from classifier.services.worker.process import WorkerOptions
from classifier.services.worker.sweep import sweep
from tests.support import phantom, records
from tests.support.hospital import SCORE


class Process:
    """A worker process whose network gives each image a result that follows from its pixels."""

    def __init__(self, batch_size=1, threads=1):
        self.id, self.stopping, self.options = uuid4(), False, WorkerOptions("test", threads=threads)
        scorer = SimpleNamespace(batch_size=batch_size, engine="int8", score=self.score)
        self.model = SimpleNamespace(version_id=records.version().pk, scorer=scorer)
        self.scored, self.before_image = 0, {}
        Worker.objects.create(id=self.id, node="test", pid=1, seen_at=Now())

    def active_model(self):
        return self.model

    def score(self, films):
        self.before_image.get(self.scored, lambda: None)()
        self.scored += len(films)
        return [
            Held(film.hold_reason) if film.hold_reason else result_for(film.fingerprint) for film in films
        ]

    def drain(self):
        while scoring.score_next(self):
            pass


def result_for(fingerprint):
    share = int(fingerprint[:6], 16) / 16**6
    return type(SCORE)(**vars(SCORE) | {"probabilities": (share, 1 - share, 0), "heat_box": (0, 0, 1, share)})


@pytest.fixture
def bulk(admin, monkeypatch):
    monkeypatch.setattr(scoring, "CHECK_SECONDS", 0)
    monkeypatch.setattr(scoring, "GROUP_SECONDS", 600)
    batch = batches.open_batch(admin.user, expected=100)
    return lambda count=1, **upload: [records.queued(admin, batch=batch, **upload) for _ in range(count)]


def statuses(cases):
    return [records.fresh(case).status for case in cases]


def awkward_file(dice):
    """Return a random file from a small pool, so that copies, conflicts, overlays and damage are common."""
    pixels, patient = phantom.marked(records.SMALL_FILM, dice.randrange(30)), dice.randrange(6)
    tags = {
        "PatientID": f"P{patient}",
        "StudyInstanceUID": f"2.25.1{patient}",
        "SOPInstanceUID": f"2.25.2{dice.randrange(12)}",
    }
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    kinds = [
        phantom.png(pixels),
        phantom.dicom(pixels, **tags, **capture),
        phantom.dicom(pixels, **tags, Modality="CT"),
        phantom.dicom(pixels, **tags)[:-900],
        phantom.dicom(pixels, **tags),
    ]
    return dice.choices(kinds, [2, 2, 1, 1, 8])[0]


def everything_stored():
    fields = (
        "uuid",
        "status",
        "reason",
        "patient_id",
        "conflicts_with",
        "pixel_hash",
        "fingerprint",
        "frame",
    )
    result = ("result__case", "result__p_normal", "result__overlay__heat_box", "result__summary__filters")
    return {
        "cases": list(Case.objects.order_by("pk").values(*fields, *result, "width", "claim", "lease_until")),
        "copies": set(Copy.objects.values_list("uuid", "case")),
        "deliveries": set(Delivery.objects.exclude(upload=None).values_list("upload", "status", "reason")),
        "shadow jobs": set(ShadowJob.objects.values_list("case", flat=True)),
        "announced": sorted(Event.objects.values_list("subject", flat=True)),
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_group_ends_as_its_cases_would_one_at_a_time(bulk, monkeypatch, seed):
    dice = random.Random(seed)
    records.version()
    ModelVersion.objects.filter(pk=records.version("shadow").pk).update(shadow=True)
    Webhook.objects.create(url="http://127.0.0.1/", scored=True)
    for _ in range(24):
        bulk(data=awkward_file(dice))
    peer = Peer.objects.create(name="PACS", aet="PACS", host="127.0.0.1", port=104)
    for upload in Upload.objects.exclude(study_uid=""):
        Delivery.objects.create(peer=peer, upload=upload, kind=Delivery.Kind.values[0], status="awaiting")

    with transaction.atomic(), monkeypatch.context() as patch:
        patch.setattr(scoring, "LARGEST_GROUP", 1)
        patch.setattr(outcomes, "_store_together", lambda *_: [])
        Process().drain()
        expected = everything_stored()
        transaction.set_rollback(True)
    monkeypatch.setattr(scoring, "LARGEST_GROUP", 12)
    Process(batch_size=4, threads=3).drain()

    assert everything_stored() == expected
    scored = [case for case in Case.objects.all() if case.result]
    assert Delivery.objects.filter(peer=peer, status="queued").count() > 1
    assert 0 < len(scored) < len(expected["cases"])
    for case in scored:
        assert (case.result.case, case.result.p_normal) == (
            case,
            result_for(case.fingerprint).probabilities[0],
        )


def test_a_larger_group_takes_no_more_queries(bulk, monkeypatch):
    monkeypatch.setattr(scoring, "CHECK_SECONDS", 600)
    process, counts = Process(), []
    for size in (2, 30):
        cases = bulk(size)
        with CaptureQueriesContext(connection) as queries:
            scoring.score_next(process)
        counts.append(len(queries))
        assert set(statuses(cases)) == {"scored"}
    assert counts[0] == counts[1]


def test_a_single_upload_interrupts_a_group_and_the_rest_lose_no_attempt(bulk, clinician):
    cases, process, single = bulk(6), Process(), []
    process.before_image[1] = lambda: single.append(records.queued(clinician))

    scoring.score_next(process)
    scoring.score_next(process)

    assert statuses([*single, *cases]) == ["scored"] * 3 + ["queued"] * 4
    assert {records.fresh(case).attempts for case in cases[2:]} == {0}


@pytest.mark.parametrize("cause", ["stopping", "slow images", "a viewer"])
def test_a_group_that_ends_early_keeps_what_was_scored(bulk, monkeypatch, cause):
    viewed, cases, process, woken = records.scored(), bulk(4), Process(), []
    monkeypatch.setattr(scoring.wakeups, "wake", woken.append)
    process.before_image[1] = {
        "stopping": lambda: setattr(process, "stopping", True),
        "slow images": lambda: monkeypatch.setattr(scoring, "GROUP_SECONDS", 0),
        "a viewer": lambda: CachedPicture.objects.create(case=viewed),
    }[cause]

    scoring.score_next(process)

    assert (statuses(cases), woken) == (["scored", "scored", "queued", "queued"], ["scoring"])


def test_a_case_whose_claim_passed_to_another_worker_is_left_out_of_its_group(bulk):
    cases, process, rival = bulk(3), Process(), uuid4()
    process.before_image[2] = lambda: Case.objects.filter(pk=cases[0].pk).update(claim=rival)

    scoring.score_next(process)

    assert (statuses(cases), records.fresh(cases[0]).claim) == (["running", "scored", "scored"], rival)


def test_a_case_from_an_earlier_release_has_its_identity_completed_in_a_group(bulk):
    cases = [*bulk(data=phantom.dicom(records.SMALL_FILM, PatientID="P1")), *bulk()]
    Case.objects.filter(pk=cases[0].pk).update(identified=False)

    scoring.score_next(Process())

    assert list(Case.objects.values_list("status", "identified")) == [("scored", True)] * 2


def test_an_image_that_only_a_copy_has_is_joined_to_that_copys_case(bulk):
    pixels = [phantom.marked(records.SMALL_FILM, number) for number in (1, 2)]
    for each in pixels:
        bulk(data=phantom.dicom(each, PatientID="P1", SOPInstanceUID="2.25.1", StudyInstanceUID="2.25.2"))
    Process().drain()
    bulk(data=phantom.dicom(pixels[1], PatientID="P1", SOPInstanceUID="2.25.3"))

    Process().drain()

    assert (Case.objects.count(), Copy.objects.count()) == (1, 2)


def test_a_short_backlog_is_shared_among_the_processes(bulk):
    cases, (first, *_) = bulk(8), [Process() for _ in range(4)]

    scoring.score_next(first)

    assert statuses(cases) == ["scored"] * 2 + ["queued"] * 6


def test_a_death_in_the_middle_of_a_group_loses_nothing(bulk):
    cases, dying = bulk(5), Process()
    dying.before_image[3] = sys.exit
    with pytest.raises(SystemExit):
        scoring.score_next(dying)
    Case.objects.update(lease_until=Now() - timedelta(hours=1))

    sweep()
    Process().drain()

    assert (set(statuses(cases)), Prediction.objects.count(), Overlay.objects.count()) == ({"scored"}, 5, 5)


def test_a_case_that_is_erased_while_its_group_is_in_hand_leaves_nothing(
    bulk, admin, django_capture_on_commit_callbacks
):
    (first, erased, last), process = bulk(3), Process()

    def erase():
        with django_capture_on_commit_callbacks(execute=True):
            erasure.erase(admin.user, Case.objects.filter(pk=erased.pk))

    process.before_image[2] = erase

    with django_capture_on_commit_callbacks(execute=True):
        scoring.score_next(process)

    assert list(Prediction.objects.order_by("case").values_list("case", flat=True)) == [first.pk, last.pk]
    assert not files.exists(erased.small_key)


def test_a_case_whose_picture_cannot_be_written_waits_alone(bulk, monkeypatch):
    cases, write = bulk(3), files.write

    def write_unless_second(key, data):
        if key == cases[1].small_key:
            raise OSError
        write(key, data)

    monkeypatch.setattr(files, "write", write_unless_second)

    scoring.score_next(Process())

    assert statuses(cases) == ["scored", "queued", "scored"]
    assert [files.exists(case.small_key) for case in cases] == [True, False, True]


def test_a_case_that_cannot_be_stored_fails_alone(bulk, monkeypatch):
    cases, note_cases = bulk(3), outcomes.provenance.note_cases
    monkeypatch.setattr(
        outcomes.provenance, "note_cases", lambda some: 1 / 0 if cases[1] in some else note_cases(some)
    )

    scoring.score_next(Process())

    assert (statuses(cases), Prediction.objects.count()) == (["scored", "failed", "scored"], 2)


def test_only_the_patient_of_a_training_image_is_marked_as_trained_on(bulk):
    cases = bulk(3)
    with transaction.atomic():
        Process().drain()
        fingerprint = records.fresh(cases[1]).fingerprint
        transaction.set_rollback(True)
    TrainedFilm.objects.create(version=records.version(), fingerprint=fingerprint)

    Process().drain()

    assert list(TrainedPatient.objects.values_list("patient_key", flat=True)) == [cases[1].patient_key]
