import random

import pytest
from django.db import transaction

from classifier.labels import LABELS
from classifier.models import AuditEvent, Case, Patient, Read
from classifier.services.shared import files
from tests.support import phantom, records
from tests.support.records import upload
from tests.support.resending import FORMS, image, tags_of


def case_of(uuid):
    return Case.objects.with_id(uuid).get()


@pytest.mark.parametrize("form", FORMS[1:])
def test_a_copy_is_the_same_case_and_its_id_keeps_working(worker, clinician, outsider, form):
    first = upload(clinician, image(0))
    copy = upload(outsider, data := image(0, form), patient_id="MRN0000")
    records.work(worker)

    assert [str(case.uuid) for case in Case.objects.all()] == [first] != [copy]
    assert outsider.json(f"cases/{copy}/")["prediction"] == clinician.json(f"cases/{first}/")["prediction"]
    assert outsider.get(f"/cases/{copy}/").url == f"/cases/{first}/"
    assert outsider.get(f"/api/v1/cases/{first}/original/").getvalue() == data
    assert upload(outsider, data, patient_id="MRN0000") == first
    assert Patient.objects.count() == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_copies_in_any_order_gives_one_case_an_image(worker, admin, seed):
    def figures(sendings, dice=None):
        with transaction.atomic():
            ids = []
            for number, form in sendings:
                ids.append((number, upload(admin, image(number, form))))
                if dice and dice.random() < 0.3:
                    records.work(worker)
            records.work(worker)
            for number, uuid in ids:
                admin.post(f"/api/v1/cases/{uuid}/reads/", {"label": LABELS[number % 3]})
            assert len({(number, case_of(uuid).pk) for number, uuid in ids}) == Case.objects.count() == 3
            found = admin.json("metrics/")
            transaction.set_rollback(True)
        return [found[name] for name in ("n", "patients", "confusion_matrix", "kappa")]

    dice, once = random.Random(seed), [(number, "first") for number in range(3)]
    mixed = once + [(dice.randrange(3), dice.choice(FORMS)) for _ in range(7)]
    dice.shuffle(mixed)

    assert figures(mixed, dice) == figures(once)


def test_a_uid_is_one_case_only_within_a_patients_study(worker, clinician):
    reused = {"SOPInstanceUID": tags_of(0)["SOPInstanceUID"]}
    first, compressed, later_study, stranger = (
        upload(clinician, data)
        for data in (image(0), image(5, **tags_of(0)), image(1, **reused), image(2, **reused))
    )
    records.work(worker)

    assert case_of(first) == case_of(compressed)
    assert len({case_of(each) for each in (first, later_study, stranger)}) == 3
    assert clinician.json(f"cases/{later_study}/")["accession"] == "ACC1"


def test_a_whole_film_is_not_taken_for_its_damaged_first_sending(worker, clinician):
    cut, whole = upload(clinician, image(0)[:3000]), upload(clinician, image(0))
    records.work(worker)

    assert [case_of(each).status for each in (cut, whole)] == ["refused", "scored"]


def test_a_copy_with_mended_tags_has_a_held_film_scored(worker, clinician, monkeypatch):
    monkeypatch.setattr(worker.active_model().scorer, "gate", None)
    mistagged = upload(clinician, image(0, ViewPosition="LL"))
    records.work_with_gate(worker)
    assert case_of(mistagged).status == "held"

    upload(clinician, image(0))
    records.work_with_gate(worker)

    assert (case_of(mistagged).status, Case.objects.count()) == ("scored", 1)


@pytest.mark.parametrize("waits", [False, True])
def test_whoever_saw_the_result_does_not_read_its_copy_blind(worker, reviewer, clinician, waits):
    upload(reviewer, image(0))
    records.work(worker)
    copy = upload(clinician, image(0, "new UIDs"))
    if not waits:
        records.work(worker)

    assert reviewer.post(f"/api/v1/cases/{copy}/reads/", {"label": "normal"}).status_code == 201
    records.work(worker)

    assert (Read.objects.get().blind, Case.objects.get().blind_label) == (False, "")


def test_readers_who_confirmed_two_copies_differently_are_in_dispute(worker, reviewer, colleague, clinician):
    for person, form, label in ((reviewer, "first", "normal"), (colleague, "new UIDs", "covid19")):
        person.read(case_of(upload(clinician, image(0, form))), label)
    records.work(worker)

    assert (Case.objects.get().disputed, Read.objects.current().count()) == (True, 2)


@pytest.mark.parametrize(("whose", "patient_id"), [("other", "MRN0000"), ("this", "MRN0099")])
def test_the_same_pixels_under_another_id_wait_for_a_reviewer(worker, clinician, reviewer, whose, patient_id):
    other = {"PatientID": "MRN0099", "PatientBirthDate": "19990909"}
    first, second = upload(clinician, image(0)), upload(clinician, image(0, "new UIDs", **other))
    upload(clinician, image(0, "JPEG 2000", **other))
    records.work(worker)

    held = clinician.json(f"cases/{second}/")
    assert (held["status"], held["in_conflict"], held["prediction"]) == ("held", True, None)
    assert reviewer.json("metrics/")["left_out"]["conflict"] == 1
    assert "It is MRN0099" in reviewer.text(f"/cases/{second}/")
    assert reviewer.post(f"/api/v1/cases/{second}/release/").status_code == 409

    assert reviewer.post(f"/api/v1/cases/{second}/resolve/", {"patient": whose}).json()["id"] == first
    upload(clinician, image(0, "implicit", **other))
    records.work(worker)

    assert list(Case.objects.values_list("patient_id", "status")) == [(patient_id, "scored")]
    assert AuditEvent.objects.filter(action="corrected", user=reviewer.user).exists()


def test_erasing_one_side_of_a_conflict_has_the_other_scored(worker, admin):
    first, second = upload(admin, image(0)), upload(admin, image(0, PatientID="MRN0099"))
    records.work(worker)

    admin.delete(f"/api/v1/cases/{first}/")
    records.work(worker)

    assert case_of(second).status == "scored"


def test_a_copy_keeps_only_its_original(worker, clinician):
    upload(clinician, phantom.film())
    copy = Case.objects.get(uuid=upload(clinician, phantom.film() + b"again"))
    records.work(worker)

    assert [files.exists(key) for key in (copy.original_key, copy.picture_key)] == [True, False]
