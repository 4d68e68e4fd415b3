import pytest
from pydicom import uid

from classifier.dicomnet import radiologist_reports
from classifier.dicomnet.tables import MAKER
from classifier.radiology.incoming import ReportStatus
from tests.support import pacs
from tests.support.report_messages import TEXT, code, dataset, item, structured_report

FINDING = item("Finding", TEXT)
WHOLE = f"History:\nNote: Cough. Pneumonia?\n\nFindings:\n{TEXT}\n"


def read(**changes):
    return radiologist_reports.read(structured_report(**changes))


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_a_verified_report_gives_its_identifiers_and_sections(syntax):
    report = read(syntax=syntax, TimezoneOffsetFromUTC="+0100")

    assert (report.text, report.status, report.examination) == (WHOLE, ReportStatus.FINAL, "XR Chest")
    assert (report.accessions, report.study_uids, report.patient_ids) == (
        ("ACC0001",),
        ("2.25.11",),
        ("MRN0001",),
    )
    assert report.issued_at.isoformat() == "2026-03-04T10:00:00+01:00"


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"VerificationFlag": "UNVERIFIED"}, "preliminary"),
        ({"CompletionFlag": "PARTIAL"}, "preliminary"),
        ({"PreliminaryFlag": "PRELIMINARY"}, "preliminary"),
        ({"PredecessorDocumentsSequence": [dataset(StudyInstanceUID="2.25.11")]}, "corrected"),
        ({"content": [FINDING, item("Addendum", "There is a nodule.")]}, "corrected"),
        ({"content": [FINDING], "ConceptNameCodeSequence": code("Addendum")}, "addendum"),
    ],
)
def test_the_status_follows_the_flags_and_predecessors(changes, status):
    assert read(**changes).status == status


@pytest.mark.parametrize(
    "changes",
    [
        {"Manufacturer": MAKER},
        {"ContributingEquipmentSequence": [dataset(Manufacturer=MAKER)]},
        {"SOPClassUID": uid.XRayRadiationDoseSRStorage},
        {"SOPClassUID": uid.ChestCADSRStorage},
        {"ConceptNameCodeSequence": code("X-Ray Radiation Dose Report", "113701")},
        {"ContentTemplateSequence": [dataset(TemplateIdentifier="1500")]},
        {"AuthorObserverSequence": [dataset(ObserverType="DEV")]},
        {
            "content": [
                item("Observer Type", ValueType="CODE", ConceptCodeSequence=code("Device", "121007")),
                FINDING,
            ]
        },
        {"content": [item("Findings", children=[FINDING, item("Algorithm Name", "Net", value="111001")])]},
        {"VerifyingObserverSequence": None},
    ],
)
def test_a_report_that_a_machine_may_have_written_is_not_read_even_if_it_is_verified(changes):
    assert read(**changes) is None


def test_images_and_vendors_results_are_not_read(shared):
    files = [each.read_bytes() for each in (shared / "vendors").glob("*.dcm")]

    assert files
    assert {radiologist_reports.read(each) for each in (pacs.instance(1), *files)} == {None}


@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_report_that_is_cut_short_never_gives_part_of_its_text(has_lengths):
    content = [item("Finding", "No pneumothorax."), FINDING]
    sequence = dataset(ContentSequence=content)["ContentSequence"]
    sequence.is_undefined_length = not has_lengths
    data = structured_report(ContentSequence=sequence)
    assert radiologist_reports.read(data).text == f"No pneumothorax.\n\n{TEXT}\n"

    reports = (radiologist_reports.read(data[:length]) for length in range(len(data)))

    assert {each.text for each in reports if each} <= {""}
