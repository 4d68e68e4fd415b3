"""A case has one identity, which is derived from its uploads and from users' corrections."""

import itertools

import pytest
from django.db import transaction

from classifier.models import Case, Correction, Patient, Upload
from tests.support import phantom, records
from tests.support.pages import listed
from tests.support.patients import beside, dicom, patch, send
from tests.support.records import upload
from tests.support.resending import image

BORN, OTHER_BORN = "19610304", "19880709"


def png(person, **typed):
    return Case.objects.get(
        uuid=upload(person, phantom.png(phantom.marked(records.SMALL_FILM, next(records.NUMBERS))), **typed)
    )


def patients_of(*cases):
    """Return a number for each case's patient, counting patients in order of first appearance."""
    keys = [Case.objects.with_id(case.uuid).get().patient_key for case in cases]
    return [list(dict.fromkeys(keys)).index(key) for key in keys]


@pytest.mark.parametrize(
    "mistyped", [{"id": "P11"}, {"typed": {"patient_id": "P11"}}], ids=["header", "typed"]
)
def test_a_corrected_id_keeps_the_files_issuer_and_birth_date(worker, admin, mistyped):
    earlier = send(admin, born=BORN, issuer="A", site="South", date="20200101")
    stranger = send(admin, born=OTHER_BORN, issuer="B", site="North", date="20200202")
    case = send(admin, born=BORN, issuer="A", site="North", **mistyped)
    records.work(worker)

    patch(admin, case, patient_id="P1")

    assert beside(admin, case) == [earlier]
    page = admin.get(f"{case.get_absolute_url()}erase/").context
    assert (stranger in page["cases"], page["ticked"]) == (True, {case.pk, earlier.pk})


def test_a_correction_changes_nothing_that_was_received(admin):
    case = send(admin, id="P11", accession="A1")
    before = list(Upload.objects.values())

    patch(admin, case, patient_id="P1", accession="A2")

    assert list(Upload.objects.values()) == before
    assert Correction.objects.get().facts == {"patient_id": "P1", "accession": "A2"}
    assert listed(admin.post("/cases/search/", {"text": "P11"}, follow=True).text) == []


@pytest.mark.parametrize("lateral_is_late", [False, True])
def test_a_correction_applies_to_the_whole_study(admin, lateral_is_late):
    facts = {"id": "P11", "study": "2.25.7", "accession": "A1"}
    frontal, another_study = send(admin, **facts), send(admin, id="P11", study="2.25.8")
    lateral = None if lateral_is_late else send(admin, view="LL", **facts)
    patch(admin, frontal, patient_id="P1")
    lateral = lateral or send(admin, view="LL", **facts)

    assert [records.fresh(each).patient_id for each in (frontal, lateral, another_study)] == [
        "P1",
        "P1",
        "P11",
    ]
    assert patients_of(frontal, lateral, another_study) == [0, 0, 1]
    admin.delete(f"/api/v1/cases/{frontal.uuid}/")
    assert patch(admin, lateral, site="North")["patient_id"] == "P1"


def test_one_image_of_a_study_can_be_corrected_alone(admin):
    first, second = (send(admin, study="2.25.7") for _ in range(2))
    patch(admin, first, patient_id="P2", only_this_image=True)
    assert patients_of(first, second, send(admin, study="2.25.7")) == [0, 1, 1]


def test_a_picture_typed_into_the_wrong_study_does_not_take_that_study_with_it(clinician, outsider):
    genuine = [send(outsider, study="2.25.7", accession="A1"), png(outsider, patient_id="P1", accession="A1")]
    mistyped = [png(clinician, patient_id="P1", accession="A1") for _ in range(2)]

    patch(clinician, mistyped[0], patient_id="P2")

    assert patients_of(*genuine, *mistyped) == [0, 0, 1, 1]


def test_a_clinician_cannot_move_a_colleagues_image_through_its_study(clinician, outsider):
    theirs, own = send(outsider, study="2.25.7"), send(clinician, study="2.25.7")
    assert "Ask a reviewer" in patch(clinician, own, patient_id="P2")["detail"]
    assert patients_of(theirs, own) == [0, 0]


def test_a_late_lateral_follows_its_study_after_a_split(admin):
    stays, leaves = (send(admin, born=BORN, study=study) for study in ("2.25.7", "2.25.8"))
    admin.post(f"/api/v1/cases/{stays.uuid}/split/", {"cases": [leaves.uuid]})

    late = [send(admin, born=BORN, study=study, view="LL") for study in ("2.25.7", "2.25.8")]
    new_study = send(admin, born=BORN, study="2.25.9")

    assert patients_of(stays, leaves, *late, new_study) == [0, 1, 0, 1, 2]
    assert new_study.patient_unclear


def test_resolving_a_conflict_moves_the_rest_of_the_wrong_study(worker, admin):
    wrong = {"PatientID": "WRONG", "PatientBirthDate": "19990909", "StudyInstanceUID": "2.25.77"}
    upload(admin, image(0, **wrong))
    lateral, right = upload(admin, image(4, ViewPosition="LL", **wrong)), upload(admin, image(0))
    records.work(worker)

    admin.post(f"/api/v1/cases/{right}/resolve/", {"patient": "this"})

    assert (admin.json(f"cases/{lateral}/")["patient_id"], Patient.objects.count()) == ("MRN0000", 1)


def test_the_same_pixels_for_two_people_with_one_id_are_a_conflict(worker, admin):
    upload(admin, image(0, PatientBirthDate="19990909"))
    second, other_image = upload(admin, image(0, "new UIDs")), upload(admin, image(1))
    records.work(worker)

    resolved = admin.post(f"/api/v1/cases/{second}/resolve/", {"patient": "this"}).json()

    assert (resolved["patient"], resolved["study_uid"]) == (
        admin.json(f"cases/{other_image}/")["patient"],
        "2.25.40",
    )


def test_whoever_sent_the_wrong_patient_gets_a_notice_and_no_result(worker, clinician, outsider, reviewer):
    first = upload(clinician, data := image(0, "new UIDs", PatientID="WRONG", AccessionNumber="W1"))
    second = upload(outsider, image(0))
    records.work(worker)

    reviewer.post(f"/api/v1/cases/{second}/resolve/", {"patient": "this"})

    shown = clinician.json(f"cases/{first}/")
    assert (shown["prediction"], shown["patient_id"]) == (None, "")
    pages = [str(shown), *map(clinician.text, (f"/cases/{first}/", "/cases/"))]
    assert all("did not name" in page and "MRN0000" not in page and "ACC0" not in page for page in pages)
    for part in ("heat-map", "overlay", "report"):
        assert clinician.get(f"/api/v1/cases/{first}/{part}/").status_code == 409
    assert clinician.get(f"/api/v1/cases/{first}/original/").getvalue() == data
    assert outsider.json(f"cases/{second}/")["prediction"]


def test_a_reviewers_correction_reaches_the_sender(worker, clinician, reviewer):
    case = send(clinician, id="P11")
    records.work(worker)
    patch(reviewer, case, patient_id="P1")
    shown = clinician.json(f"cases/{case.uuid}/")
    assert (shown["patient_id"], bool(shown["prediction"])) == ("P1", True)


def test_a_second_sender_is_told_that_their_correction_was_not_made(clinician, outsider):
    data = dicom(accession="A1")
    case, _ = (Case.objects.get(uuid=upload(person, data)) for person in (clinician, outsider))

    form = {"accession": "A2", "initial-accession": "A1"}
    page = outsider.post(f"/cases/{case.uuid}/correct/", form, follow=True).text

    assert ("Nothing was changed" in page, "details have been saved" in page) == (True, False)
    assert outsider.json(f"cases/{case.uuid}/")["accession"] == "A1"
    assert patch(outsider, case, site="North")["site"] == records.fresh(case).site == "North"


def test_a_picture_and_then_its_dicom_show_the_patient(worker, clinician):
    first = upload(clinician, image(0, "PNG"))
    upload(clinician, image(0))
    records.work(worker)
    assert clinician.json(f"cases/{first}/")["patient_id"] == "MRN0000"


@pytest.mark.parametrize("typed", [{"patient_id": "P1"}, {"patient_id": "p1", "site": "north"}])
def test_a_typed_id_is_linked_where_one_patient_fits_and_asked_about_where_two_do(admin, typed):
    steps = {
        "picture": lambda: png(admin, **typed),
        "patient": lambda: send(admin, born=BORN, site="North"),
        "namesake": lambda: send(admin, born=OTHER_BORN, site="North"),
    }
    for count, people in ((2, [0, 0]), (3, [0, 1, 2])):
        for order in itertools.permutations(list(steps)[:count]):
            with transaction.atomic():
                sent = {name: steps[name]() for name in order}
                assert patients_of(*sent.values()) == people, order
                is_asked = "Several patients have the id" in admin.text(sent["picture"].get_absolute_url())
                assert is_asked == (count == 3)
                transaction.set_rollback(True)


def test_the_question_ends_with_an_admins_choice(admin):
    patient, namesake = (send(admin, born=born) for born in (BORN, OTHER_BORN))
    chosen, later = png(admin, patient_id="P1"), png(admin, patient_id="P1")

    assert not admin.post(f"/api/v1/cases/{chosen.uuid}/merge/", {"case": patient.uuid}).json()[
        "patient_unclear"
    ]
    assert patients_of(patient, chosen, namesake, later) == [0, 0, 1, 2]


@pytest.mark.parametrize("placeholder", ["0000", "Unknown", "-"])
def test_an_id_cannot_be_corrected_to_a_placeholder(admin, placeholder):
    case = send(admin)
    assert "placeholder" in patch(admin, case, patient_id=placeholder)["detail"]
    assert (records.fresh(case).patient_id, patch(admin, case, patient_id="")["patient_id"]) == ("P1", "")


def test_a_merge_shows_the_other_patient_before_it_acts(admin):
    case, other = send(admin, born=BORN), send(admin, id="P2", born=OTHER_BORN, accession="A2")

    page = admin.post(f"/cases/{case.uuid}/patient/", {"other": str(other)}, follow=True).text

    assert patients_of(case, other) == [0, 1]
    assert all(each in page for each in ("The other patient: P2", "A2", "differ in: birth date"))


def test_a_case_that_is_corrected_leaves_the_patient_it_was_merged_into(admin):
    first, second, stranger = (send(admin, id=each) for each in ("P1", "P2", "P3"))
    admin.post(f"/api/v1/cases/{first.uuid}/merge/", {"case": second.uuid})
    patch(admin, second, patient_id="P3")
    assert patients_of(first, second, stranger) == [0, 1, 1]


def test_a_correction_does_not_reveal_a_case_that_was_withheld(worker, clinician, outsider, reviewer):
    case, copy = upload(clinician, image(0)), upload(outsider, image(0, "PNG"))
    records.work(worker)
    patch(reviewer, Case.objects.get(uuid=case), patient_id="P9")
    assert (clinician.json(f"cases/{case}/")["patient_id"], outsider.json(f"cases/{copy}/")["withheld"]) == (
        "P9",
        True,
    )


@pytest.mark.parametrize(
    ("corrected", "cases"), [("", [("MRN0000", False)]), ("P9", [("P9", False), ("MRN0000", True)])]
)
def test_a_dicom_file_fills_in_a_cleared_id_and_questions_a_retyped_one(worker, admin, corrected, cases):
    picture = upload(admin, image(0, "PNG"), patient_id="MRN0000" if corrected else "OOPS")
    patch(admin, Case.objects.get(uuid=picture), patient_id=corrected)
    upload(admin, image(0))
    records.work(worker)
    assert [(case.patient_id, bool(case.conflicts_with)) for case in Case.objects.order_by("pk")] == cases


def test_views_without_an_id_are_one_patient_although_one_lacks_the_birth_date(admin):
    assert patients_of(*(send(admin, id="", study="2.25.7", born=born) for born in (BORN, None))) == [0, 0]


@pytest.mark.parametrize("form", ["first", "PNG"])
def test_a_conflict_won_by_a_corrected_case_keeps_that_cases_details(
    worker, clinician, outsider, reviewer, form
):
    first = Case.objects.get(uuid=upload(clinician, image(0, form), accession="ACC0"))
    patch(clinician, first, patient_id="GOOD")
    second = upload(outsider, image(0, "new UIDs", PatientID="BAD", AccessionNumber="B1", PatientSex="F"))
    records.work(worker)

    reviewer.post(f"/api/v1/cases/{second}/resolve/", {"patient": "other"})

    shown = clinician.json(f"cases/{first.uuid}/")
    assert (shown["patient_id"], shown["accession"], shown["sex"]) == ("GOOD", "ACC0", "")
    assert outsider.json(f"cases/{second}/")["withheld"]


def test_a_stale_page_neither_resolves_nor_corrects_nor_erases(worker, admin):
    first, second = upload(admin, image(0)), upload(admin, image(0, PatientID="SB"))
    records.work(worker)
    mark = admin.get(f"/cases/{first}/erase/").context["mark"]
    upload(admin, image(2))
    patch(admin, Case.objects.get(uuid=first), patient_id="MRN0001")
    before = list(Case.objects.values())

    for url, form in (
        (f"/cases/{second}/resolve/", {"patient": "other", "id_of_other": "MRN0000"}),
        (f"/cases/{first}/correct/", {"patient_id": "P9", "initial-patient_id": "MRN0000"}),
        (f"/cases/{first}/erase/", {"scope": "case", "shown": mark}),
    ):
        assert "Nothing was" in admin.post(url, form, follow=True).text
    assert list(Case.objects.values()) == before


@pytest.mark.parametrize("step", [1, -1], ids=["the namesake second", "the namesake first"])
def test_an_image_that_follows_its_resolved_study_still_conflicts_with_a_namesakes(admin, worker, step):
    wrong = {"PatientID": "WRONG77", "StudyInstanceUID": "2.25.77", "PatientBirthDate": BORN}
    upload(admin, image(0, "new UIDs", **wrong))
    right = upload(admin, image(0))
    records.work(worker)
    assert admin.post(f"/api/v1/cases/{right}/resolve/", {"patient": "this"}).status_code == 200
    late = image(1, "new UIDs", **wrong)
    namesakes = image(1, PatientBirthDate=OTHER_BORN)

    uuids = [upload(admin, each) for each in [late, namesakes][::step]]
    records.work(worker)

    first, second = (Case.objects.with_id(uuid).get() for uuid in uuids)
    assert (first.patient_id, second.patient_id) == ("MRN0000", "MRN0000")
    assert (second.conflicts_with, patients_of(first, second)) == (first, [0, 1])
