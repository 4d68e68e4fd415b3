"""Which images a report belongs to, whichever arrives first and whatever is corrected later."""

import pytest

from classifier.models import Case, RadiologyReport, ReportTally
from classifier.radiology.incoming import MOST_CHARACTERS, Unreadable
from classifier.services.cases import corrections
from classifier.services.radiology import intake
from tests.support import phantom, records
from tests.support.report_texts import CLEAR, GERMAN, PNEUMONIA, incoming, labels_of, send


def tallies():
    return dict(ReportTally.objects.values_list("outcome", "count"))


@pytest.mark.parametrize("report_first", [True, False])
@pytest.mark.parametrize(
    ("image", "report", "outcome"),
    [
        (("A1", "P1"), ("A1", "P1"), "matched"),
        (("aB1", "p1"), ("Ab1", "P1"), "matched"),
        (("A1", "000123"), ("A1", "123"), "matched"),
        (("A1", "P1"), ("A1", ""), "matched"),
        (("A1", ""), ("A1", "P1"), "matched"),
        (("A1", "P1"), ("A1", "P2"), "other_patient"),
        (("A1", "P1"), ("A2", "P1"), "waiting"),
        (("01", "P1"), ("1", ""), "waiting"),
    ],
)
def test_the_order_of_arrival_does_not_change_the_match(report_first, image, report, outcome):
    if report_first:
        assert send(report[0], PNEUMONIA, patient_id=report[1]) == "waiting"
    case = records.scored(accession=image[0], patient_id=image[1])
    if not report_first:
        assert send(report[0], PNEUMONIA, patient_id=report[1]) == outcome

    assert RadiologyReport.objects.get().match == outcome
    assert (labels_of(case) or {}).get("pneumonia") == ("present" if outcome == "matched" else None)
    assert records.fresh(case).confirmed_label == ""
    assert not case.findings.exists()


def test_a_study_uid_matches_every_image_of_the_study():
    images = (phantom.marked(records.SMALL_FILM, number) for number in range(3))
    cases = [
        records.scored(data=phantom.dicom(image, PatientID="P1", StudyInstanceUID=uid))
        for image, uid in zip(images, ("1.2.3", "1.2.3", "1.2.4"), strict=True)
    ]

    assert send("", study_uids=("1.2.3",), patient_id="P1") == "matched"

    assert [labels_of(case) is not None for case in cases] == [True, True, False]


def test_an_order_number_matches_only_if_the_patient_id_agrees():
    case = records.scored(accession="777", patient_id="P1")

    assert send(accessions=("A9", "777")) == "waiting"
    assert send(accessions=("A9", "777"), patient_id="P2") == "waiting"
    assert labels_of(case) is None
    assert send(accessions=("A9", "777"), patient_id="P1") == "matched"


def test_a_report_without_a_patient_id_is_taken_back_when_a_second_patient_has_its_number(admin):
    first = records.scored(accession="A1", patient_id="P1")
    assert send("A1") == "matched"

    second = records.scored(accession="A1", patient_id="P2")

    assert (labels_of(first), labels_of(second)) == (None, None)
    (listed,) = admin.json("radiology-reports/mismatched/")["results"]
    assert (listed["reason"], listed["cases"]) == ("several_patients", [str(first.uuid), str(second.uuid)])
    assert send("A1", PNEUMONIA, patient_id="P2") == "matched"
    assert (labels_of(first), labels_of(second)["pneumonia"]) == (None, "present")


def test_a_report_follows_corrections_of_the_image(admin, reviewer):
    case = records.scored(accession="A1", patient_id="WRONG7")
    send("A1", PNEUMONIA, patient_id="RIGHT7")
    send("A2", CLEAR, patient_id="RIGHT7")
    assert "RIGHT7" in admin.text("/radiology-reports/")
    assert "RIGHT7" not in reviewer.text("/radiology-reports/")

    corrections.correct(admin.user, case, {"patient_id": "RIGHT7"})
    assert labels_of(case)["pneumonia"] == "present"
    corrections.correct(admin.user, case, {"accession": "A2"})
    assert labels_of(case)["pneumonia"] == "absent"
    corrections.correct(admin.user, case, {"patient_id": "THIRD7"})

    assert labels_of(case) is None
    assert [each.match for each in RadiologyReport.objects.order_by("pk")] == ["waiting", "other_patient"]


def test_either_id_of_a_merged_patient_agrees_until_they_are_split(admin):
    case, other = records.scored(accession="A1", patient_id="TEMP1"), records.scored(patient_id="P1")
    assert send("A1", patient_id="P1") == "other_patient"

    corrections.merge_patients(admin.user, other, case)
    assert labels_of(case)
    corrections.split(admin.user, other, Case.objects.filter(pk=case.pk))

    assert labels_of(case) is None


def test_a_report_stays_with_an_image_whose_copies_are_joined(worker):
    picture = phantom.chest()
    records.queued(data=phantom.dicom(picture, PatientID="", AccessionNumber=""))
    records.queued(data=phantom.dicom(picture, PatientID="P1", AccessionNumber="A1"))
    send("A1", PNEUMONIA, patient_id="P1")

    records.work(worker)

    assert labels_of(Case.objects.get())["pneumonia"] == "present"


def test_what_is_of_no_use_is_counted_once_and_not_stored():
    reports = [
        incoming(examination="CT chest with contrast"),
        incoming(status="preliminary"),
        incoming("unknown"),
    ]
    outcomes = ["other_examination", "preliminary", "no_identifier"]

    assert intake.preview(reports * 2) == [*outcomes, *["repeat"] * 3]
    assert intake.receive(reports * 2, "hl7") == [*outcomes, *["repeat"] * 3]
    assert intake.receive(reports, "api") == ["repeat"] * 3

    assert not RadiologyReport.objects.exists()
    assert tallies() == dict.fromkeys(outcomes, 1)


@pytest.mark.parametrize(
    ("details", "outcome"),
    [
        ({"text": "", "unreadable": Unreadable.PDF}, "pdf"),
        ({"text": " \n"}, "empty"),
        ({"text": "x" * (MOST_CHARACTERS + 1)}, "too_long"),
        ({"text": GERMAN}, "matched"),
        ({"text": "Report to follow"}, "matched"),
    ],
)
def test_a_correction_that_cannot_be_read_leaves_no_label(details, outcome):
    case = records.scored(accession="A1")
    send("A1", PNEUMONIA)

    assert send("A1", status="corrected", **details) == outcome

    assert labels_of(case) == {}
    assert tallies()[outcome] == 1 + (outcome == "matched")


def test_characters_that_a_database_refuses_are_stored_harmlessly():
    case = records.scored(accession="A1")

    assert send("A1\0", f"{PNEUMONIA}\0 \ud800") == "matched"

    assert labels_of(case)["pneumonia"] == "present"


def test_a_match_through_a_merge_ends_when_the_merged_id_is_corrected(admin):
    first, second = (records.scored(accession=f"A{n}", patient_id=f"P{n}") for n in (1, 2))
    send("A2", patient_id="P1")
    corrections.merge_patients(admin.user, first, second)
    assert labels_of(second)

    corrections.correct(admin.user, first, {"patient_id": "P3"})

    assert labels_of(second) is None


def test_an_image_without_an_id_does_not_hide_a_disagreement():
    cases = [records.scored(accession="A1", patient_id=each) for each in ("P1", "")]

    assert send("A1", patient_id="P2") == "other_patient"

    assert list(map(labels_of, cases)) == [None, None]


def test_an_accession_number_can_have_any_letters():
    records.scored(accession="rö1")

    assert send("rö1") == "matched"
