"""Images that were made from another image are held, and are never shown beside it."""

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from classifier.models import Case
from tests.support import nodes, phantom, records
from tests.support.patients import beside
from tests.support.records import upload
from tests.support.resending import image, tags_of
from tests.support.validations import started

STUDY = {name: value for name, value in tags_of(0).items() if name != "SOPInstanceUID"}
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ConversionType": "WSD"}


def overlay():
    picture = np.dstack([phantom.chest(0, (160, 144))] * 3)
    picture[40:42, 30:70] = (255, 0, 0)
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    depth = {"BitsAllocated": 8, "BitsStored": 8, "WindowCenter": None, "WindowWidth": None}
    return phantom.dicom(picture, **STUDY | CAPTURE | colour | depth | {"PatientBirthDate": None})


def subtraction_code():
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = (
        "113062",
        "DCM",
        "Pixel by pixel subtraction",
    )
    return [code]


@pytest.fixture
def work(worker, monkeypatch):
    """Return a function that runs the worker with its input check switched off.

    The check would hold a synthetic X-ray, and releasing the image would also override the DICOM tags under
    test.
    """
    monkeypatch.setattr(worker.active_model().scorer, "gate", None)
    return lambda: records.work_with_gate(worker)


def send(person, data):
    return Case.objects.get(uuid=upload(person, data))


def statuses(*cases):
    return [records.fresh(case).status for case in cases]


@pytest.mark.parametrize(
    ("tags", "status"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "", "SOFT_TISSUE"]}, "held"),
        ({"ImageType": ["DERIVED", "PRIMARY", "", "BONE"]}, "held"),
        ({"DerivationCodeSequence": subtraction_code()}, "held"),
        ({"ImageType": ["DERIVED", "PRIMARY"], "SeriesDescription": "Chest PA Soft-Tissue"}, "held"),
        ({"ImageType": ["DERIVED", "SECONDARY"], "SeriesDescription": "Bone suppressed"}, "held"),
        ({"ImageType": ["DERIVED", "PRIMARY"], "SeriesDescription": "Dual energy chest PA"}, "scored"),
        ({"ImageType": ["ORIGINAL", "PRIMARY"], "SeriesDescription": "Chest, soft tissue mass"}, "scored"),
    ],
)
def test_a_subtraction_image_is_held(work, admin, tags, status):
    case = send(admin, image(0, **tags))
    work()
    assert statuses(case) == [status]


@pytest.mark.parametrize("original_tags", [{}, CAPTURE], ids=["CR", "grey capture"])
@pytest.mark.parametrize("order", ["original first", "overlay first", "overlay scored first"])
def test_an_overlay_is_held_whichever_arrives_first(work, admin, reviewer, order, original_tags):
    files, cases = {"original": image(0, **original_tags), "overlay": overlay()}, {}
    for name in sorted(files, reverse=order != "original first"):
        cases[name] = send(admin, files[name])
        if order == "overlay scored first":
            work()
            assert statuses(cases[name]) == ["scored"]
    work()

    assert statuses(cases["original"], cases["overlay"]) == ["scored", "held"]
    assert admin.json(f"cases/{cases['overlay'].uuid}/")["prediction"] is None
    assert beside(reviewer, cases["original"]) == []

    reviewer.post(f"/api/v1/cases/{cases['overlay'].uuid}/release/")
    work()
    assert admin.get(f"/api/v1/cases/{cases['overlay'].uuid}/overlay/").status_code == 200


def test_a_capture_beside_only_a_lateral_is_scored(work, admin):
    cases = [send(admin, image(1, ViewPosition="LL", **STUDY)), send(admin, image(0, **CAPTURE))]
    work()
    assert statuses(*cases) == ["held", "scored"]


def test_an_overlay_that_was_scored_first_leaves_the_queue_and_the_validation(
    work, worker, archive, admin, reviewer
):
    nodes.add(archive, "--send-results")
    nodes.arrive(overlay())
    work()
    validation = started(admin, [reviewer], versions=[worker.active_model().scorer.bundle.version])
    nodes.arrive(image(0))
    work()
    records.show_pictures(worker)
    archive.start()
    nodes.deliver()

    assert reviewer.json(f"validations/{validation.pk}/tasks/") == []
    assert [each.SourceImageSequence[0].ReferencedSOPInstanceUID for each in archive.received[1:]] == [
        "2.25.20"
    ]


def test_a_held_image_of_another_body_part_is_not_the_earlier_x_ray(work, admin):
    earlier = send(admin, image(1, StudyDate="20190101"))
    send(
        admin,
        image(
            4,
            BodyPartExamined="KNEE",
            **tags_of(1, StudyDate="20200101", StudyInstanceUID="2.25.77", SOPInstanceUID="2.25.78"),
        ),
    )
    case = send(admin, image(0))
    work()
    assert beside(admin, case) == [earlier]


def test_the_reported_files(work, admin, shared):
    names = ("dual_energy_soft", "dual_energy_standard", "same_uid_1", "same_uid_2")
    for name in names:
        upload(admin, (shared / "reported" / "network" / f"{name}.dcm").read_bytes())
    work()
    assert list(Case.objects.order_by("pk").values_list("accession", "status")) == [
        ("DE01", "held"),
        ("DE01", "scored"),
        ("DUP1", "scored"),
        ("DUP2", "scored"),
    ]


def test_an_overlays_result_that_was_already_sent_raises_an_alert(work, worker, archive, admin):
    nodes.add(archive.start(), "--send-results")
    for data in (overlay(), image(0)):
        nodes.arrive(data)
        work()
        records.show_pictures(worker)
        nodes.deliver()

    (alert,) = admin.json("alerts/")["results"]
    assert ("withdrawn" in alert["message"], alert["study"]["accession"], alert["ending"]) == (
        True,
        "ACC0",
        "",
    )
