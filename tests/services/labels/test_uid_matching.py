import pytest

from classifier.models import Score, Upload
from tests.services.labels.sheets import apply, labels
from tests.support import records


def uids(study, series, instance):
    return {"study_uid": f"1.{study}", "series_uid": f"2.{series}", "sop_uid": f"3.{instance}"}


@pytest.fixture
def images(site):
    """Create three images of one study in two series, an image of another study, and one without UIDs."""
    return [
        *(
            records.scored(accession="A", patient_id="P", name=f"{n}.dcm", facts=uids(1, series, n))
            for n, series in ((1, 1), (2, 1), (3, 2))
        ),
        records.scored(accession="B", name="4.dcm", facts=uids(2, 3, 4)),
        records.scored(accession="C"),
    ]


@pytest.mark.parametrize(
    ("header", "row", "labelled"),
    [
        ("SOPInstanceUID", "3.2", [2]),
        ("Series Instance UID", "2.1", [1, 2]),
        ("study_uid", "1.1", [1, 2, 3]),
        ("study_uid,series_uid,instance_uid", "1.1,2.1,3.2", [2]),
        ("accession,instance_uid", "A,3.3", [3]),
        ("study_uid,file", "1.1,3.dcm", [3]),
        ("accession,study_uid", "C,1.9", [5]),
    ],
)
def test_the_most_specific_key_decides(reviewer, images, header, row, labelled):
    apply(reviewer, f"{header},label\n{row},covid\n")

    assert [number for number, label in enumerate(labels(*images), 1) if label] == labelled


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("instance_uid", "3.9", "No case has this instance UID"),
        ("study_uid,instance_uid", "1.1,3.9", "another instance UID"),
        ("accession,instance_uid", "A,3.9", "another instance UID"),
        ("study_uid,instance_uid", "1.2,3.1", "another study UID"),
        ("accession,study_uid", "B,1.1", "another accession number"),
        ("file,instance_uid", "4.dcm,3.1", "different images"),
    ],
)
def test_keys_that_do_not_fit_label_nothing(reviewer, images, header, row, cause):
    (planned,) = apply(reviewer, f"{header},label\n{row},covid\n")["rows"]

    assert (cause in planned["message"], any(labels(*images))) == (True, False)


def test_a_score_can_name_the_uid_under_which_a_copy_arrived(reviewer, images):
    Upload.objects.filter(case=images[1]).update(sop_uid="3.77")
    given = {
        "file": records.file_of(b"SOP Instance UID,score\n3.77,0.8\n"),
        "name": "Other",
        "target": "nodule",
        "threshold": 0.5,
    }

    sheet = reviewer.post("/api/v1/score-imports/", given).json()
    reviewer.post(f"/api/v1/score-imports/{sheet['id']}/apply/")

    assert list(Score.objects.values_list("case", "value")) == [(images[1].pk, 0.8)]
