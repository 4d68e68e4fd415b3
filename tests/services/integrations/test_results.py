"""Results as DICOM objects: downloads, and delivery to a DICOM node over a real socket."""

import io

import numpy as np
import pydicom
import pytest

from classifier.imaging import rendering
from classifier.models import AuditEvent, Case, Delivery, ModelVersion, Peer
from classifier.services.integrations import receiving
from classifier.services.shared import files
from tests.support import nodes, records
from tests.support.nodes import deliver
from tests.support.pacs import faults_in, instance


def scored(label, study=1, by=None, **tags):
    """Return a scored case, sent live by the DICOM node if one exists and uploaded otherwise."""
    data = instance(study, **tags)
    return (
        nodes.scored_live(label, data) if Peer.objects.exists() else records.scored(label, by=by, data=data)
    )


def download(person, case, kind):
    reply = person.get(f"/api/v1/cases/{case.uuid}/{kind}/", headers={"Accept": "application/dicom"})
    assert reply.status_code == 200
    return reply.getvalue()


@pytest.mark.parametrize("kind", ["report", "capture"])
@pytest.mark.parametrize(
    "tags",
    [
        {
            "PatientName": "山田^太郎",
            "IssuerOfPatientID": "NORTH",
            "PatientBirthDate": "19610304",
            "PatientSex": "F",
        },
        {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Özlem", "StudyTime": "101500.25"},
        dict.fromkeys(["PatientID", "PatientName", "AccessionNumber", "StudyDate", "SeriesInstanceUID"]),
    ],
    ids=["UTF-8", "Latin-1", "bare"],
)
def test_a_result_is_valid_dicom_with_the_films_identity(clinician, tmp_path, kind, tags):
    case = scored("covid19", by=clinician, **tags)
    (path := tmp_path / "result.dcm").write_bytes(download(clinician, case, kind))
    film, result = pydicom.dcmread(io.BytesIO(files.read(case.original_key))), pydicom.dcmread(path)

    assert faults_in(path) == []
    for keyword in {"StudyInstanceUID", "PatientID", "AccessionNumber", *tags} - {"SeriesInstanceUID"}:
        assert (result.get(keyword) or None) == film.get(keyword), keyword
    assert result.SeriesInstanceUID != film.get("SeriesInstanceUID")
    assert film.SOPInstanceUID in str(result)
    assert "COVID-19" in result.get("ImageComments", str(result))
    assert download(clinician, case, kind) == path.read_bytes()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_what_breaks_the_standard_in_the_film_is_mended_in_its_result(clinician):
    case = scored("normal", by=clinician, PatientSex="U", StudyDate="2021-05-02", StudyTime="10:15:00")
    result = pydicom.dcmread(io.BytesIO(download(clinician, case, "report")))
    assert (result.PatientSex, result.StudyDate, result.StudyTime) == ("", "20210502", "101500")
    assert "No pneumonia pattern" in str(result)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["report", "capture"])
def test_a_name_keeps_its_bytes_and_an_impossible_date_is_left_out(clinician, kind):
    name = "Müller^Jörg".encode("latin-1")
    data = instance(1, PatientName="Muller^Jorg", PatientBirthDate="19610231").replace(b"Muller^Jorg", name)
    result = download(clinician, records.scored(by=clinician, data=data), kind)
    assert (name in result, pydicom.dcmread(io.BytesIO(result)).PatientBirthDate) == (True, "")


@pytest.mark.filterwarnings("ignore")
def test_a_uid_that_is_too_long_is_named_as_the_reason_for_no_result(archive, admin):
    peer = nodes.add(archive.start(), "--send-results")
    case = scored("normal", StudyInstanceUID="2.25." + "7" * 66)
    deliver()
    admin.post(f"/api/v1/cases/{case.uuid}/reveal/")

    reasons = [admin.get(f"/api/v1/cases/{case.uuid}/report/").text, admin.text(peer.get_absolute_url())]
    assert all("Study Instance UID is over 64 characters" in each for each in reasons)


def test_an_image_of_a_makers_private_class_gets_results_that_refer_to_that_class(archive, admin):
    private = "1.2.392.200036.9125.1.1.2"
    nodes.add(archive.start(), "--send-results")
    case = scored("covid19", SOPClassUID=private)
    deliver()
    admin.post(f"/api/v1/cases/{case.uuid}/reveal/")

    assert len(archive.received) == 2
    for kind in ("report", "capture"):
        result = pydicom.dcmread(io.BytesIO(download(admin, case, kind)))
        assert {each.value for each in result.iterall() if each.keyword == "ReferencedSOPClassUID"} == {
            private
        }


def test_the_heat_lies_in_its_box():
    picture = rendering.with_heat_map(np.zeros((400, 200), np.uint8), [[1]], [0.5, 0.25, 1, 0.5])
    rows, columns = np.nonzero(picture[..., 0])
    assert (picture.shape, rows.min(), rows.max(), columns.min()) == ((1024, 512, 3), 256, 511, 256)


def test_a_blind_admin_cannot_download_a_result(admin):
    assert admin.get(f"/api/v1/cases/{scored('covid19').uuid}/report/").status_code == 409


def test_nothing_is_sent_by_default(archive, reviewer):
    archive.start()
    nodes.add(archive)
    case = scored("covid19")
    deliver()
    assert (archive.received, reviewer.read(case, "normal").json()["blind"]) == ([], True)


def test_a_delivery_waits_visibly_and_then_arrives_with_the_same_uids(archive, admin, reviewer, colleague):
    nodes.add(archive, "--send-results")
    case = scored("covid19")
    deliver()
    assert "1 waiting" in admin.text("/connections/")
    assert "Nothing answers" in admin.text("/connections/")
    assert reviewer.read(case, "normal").json()["blind"]

    archive.start()
    for archive.status in (0xA700, 0xC000, 0):
        deliver()
    deliver()

    assert [each.Modality for each in archive.received] == ["SR", "OT", *["SR"] * 4, "OT", "SR"]
    assert len({each.SOPInstanceUID for each in archive.received}) == 2
    assert admin.json("peers/")["results"][0]["deliveries"] == {
        "done": 1,
        "waiting": 0,
        "paused": 0,
        "held": 0,
        "withheld": 0,
        "failed": 0,
        "oldest": None,
    }
    assert not colleague.read(case, "normal").json()["blind"]
    assert AuditEvent.objects.filter(action="sent", case=case.uuid).count() == 1


def test_where_only_abnormal_results_go_nothing_here_tells_which_did(archive, admin):
    archive.start()
    nodes.add(archive, "--send-abnormal")
    cases = [scored(label, study) for study, label in enumerate(("normal", "pneumonia"))]
    deliver()

    assert {each.StudyInstanceUID for each in archive.received} == {cases[1].study_uid}
    log = admin.json(f"peers/{Peer.objects.get().pk}/deliveries/")["results"]
    assert [(each["status"], each["tries"], each["reason"]) for each in log] == [("done", 1, "")] * 4
    assert [admin.read(case, "normal").json()["blind"] for case in cases] == [False, False]


def test_turning_sending_off_stops_what_waits(archive):
    nodes.add(archive, "--send-results")
    scored("covid19")
    nodes.add(archive)
    archive.start()
    deliver()
    assert archive.received == []


def test_a_result_that_cannot_be_made_fails_alone_and_can_be_tried_again(archive, admin):
    archive.start()
    nodes.add(archive, "--send-results")
    lost, _ = scored("covid19"), scored("normal", 2)
    files.write(lost.original_key, instance(3))
    deliver()
    assert [(each.status, each.reason) for each in Delivery.objects.order_by("pk")] == [
        *[("failed", files.LOST)] * 2,
        *[("done", "")] * 2,
    ]

    files.write(lost.original_key, instance(1))
    admin.post(f"/api/v1/peers/{Peer.objects.get().pk}/retry/")
    deliver()
    assert [each.PatientID for each in archive.received] == ["MRN0002"] * 2 + ["MRN0001"] * 2


@pytest.mark.parametrize("kind", ["report", "capture"])
def test_our_own_output_makes_no_case(clinician, kind):
    data = download(clinician, scored("covid19", by=clinician), kind)
    assert "CXRweb made" in receiving.receive(None, clinician.user, data, len(data))[0].dropped
    clinician.post("/api/v1/batches/", {"files": records.file_of(data, "a.dcm")})
    assert Case.objects.count() == 1


def test_an_echo_says_whether_the_peer_answers(archive, admin):
    nodes.add(archive)
    echo = f"/connections/peers/{Peer.objects.get().pk}/echo/"
    assert "Nothing answers" in admin.post(echo, follow=True).text
    archive.start()
    assert "PACS answered the echo" in admin.post(echo, follow=True).text


def test_a_report_explains_a_label_that_is_not_the_likeliest_class(clinician, tmp_path):
    case = records.scored("normal", by=clinician, data=instance(1))
    lenient = records.version("lenient")
    ModelVersion.objects.update(default_threshold=0.142)
    shares = {"p_normal": 0.65, "p_pneumonia": 0.21, "p_covid19": 0.14}
    Case.objects.update(result=records.predict(case, "covid19", by=lenient, doubt="Unfamiliar.", **shares))

    (path := tmp_path / "result.dcm").write_bytes(download(clinician, case, "report"))

    (comment,) = (
        e.value for e in pydicom.dcmread(path).iterall() if "14.2%" in str(e.value) and e.VR == "UT"
    )
    assert comment == (
        "Pneumonia is less likely than not, but likely enough to be reported. The model reports pneumonia "
        "above 14.2%. Other pneumonia is likelier, but COVID-19 is likely enough to be named. Unfamiliar."
    )
    assert faults_in(path) == []
