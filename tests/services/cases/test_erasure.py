from datetime import timedelta

from django.db.models.functions import Now
from django.utils import timezone

from classifier.models import (
    AuditEvent,
    Case,
    Copy,
    Overlay,
    Patient,
    PendingRemoval,
    Prediction,
    Reference,
    Search,
    Upload,
)
from classifier.services.shared import files
from classifier.services.worker import derived_files
from classifier.services.worker.sweep import sweep
from tests.support import phantom, records
from tests.support.records import file_of, upload
from tests.support.resending import image


def stored(tmp_path):
    return {path.parent.name for path in (tmp_path / "files").glob("cases/*/*/*")}


def test_erasing_a_patient_removes_every_row_and_file_of_theirs_alone(admin, tmp_path):
    doomed = [records.scored(confirmed="normal", patient_id="P1", site="North") for _ in range(2)]
    namesake = records.scored(confirmed="normal", patient_id="P1", site="South")
    url = f"{doomed[0].get_absolute_url()}erase/"
    page = admin.get(url).context
    assert (set(page["cases"]), page["ticked"]) == ({*doomed, namesake}, {case.pk for case in doomed})

    admin.post(url, {"scope": "chosen", "cases": [case.uuid for case in doomed]})

    assert stored(tmp_path) == {str(namesake.uuid)}
    assert [model.objects.count() for model in (Case, Upload, Prediction, Overlay, Reference, Patient)] == [
        1
    ] * 6
    assert set(AuditEvent.objects.filter(action="erased").values_list("case", flat=True)) == {
        case.uuid for case in doomed
    }


def test_what_a_worker_writes_just_after_an_erasure_is_removed_too(admin, tmp_path):
    case, _ = (records.queued(patient_id="P1") for _ in range(2))
    assert admin.delete(f"/api/v1/cases/{case.uuid}/").status_code == 204
    files.write(case.picture_key, b"late")

    PendingRemoval.objects.update(due_at=Now())
    sweep()

    assert stored(tmp_path) == {str(Case.objects.get().uuid)}


def test_erasure_takes_the_patients_id_out_of_everyones_searches(admin, reviewer):
    case, other = records.scored(patient_id="ab-1234"), records.scored(patient_id="cd-5678")
    for person in (admin, reviewer):
        person.post("/cases/search/", {"text": "AB-1234"})
    others_list = reviewer.post("/cases/search/", {"text": "cd-5678"}).url

    assert admin.delete(f"/api/v1/cases/{case.uuid}/").status_code == 204

    assert "AB-1234" not in str(Search.objects.values())
    assert other.get_absolute_url() in reviewer.text(others_list)


def send(person, members, **fields):
    zipped = file_of(phantom.archive(members), "disc.zip")
    return person.post("/api/v1/batches/", {"files": [zipped], **fields}).json()["id"]


def test_a_patients_refused_queued_and_siteless_cases_go_and_a_namesake_only_if_chosen(admin, worker):
    case = upload(admin, image(0, InstitutionName="North"))
    upload(admin, image(1)[:2000])
    records.work(worker)
    upload(admin, image(1, InstitutionName="North ICU"))
    upload(admin, phantom.film(), patient_id="MRN0000")
    neighbour = upload(admin, image(2))
    assert admin.delete(f"/api/v1/cases/{case}/patient/").status_code == 204
    assert [str(each.uuid) for each in Case.objects.all()] == [neighbour]

    namesake = upload(admin, image(3, PatientBirthDate="19990909"))
    assert [each["same_patient"] for each in admin.json(f"cases/{neighbour}/patient/")] == [True, False]
    admin.delete(f"/api/v1/cases/{neighbour}/patient/?also={namesake}")
    assert not Case.objects.exists()


def test_their_name_leaves_the_list_of_files_and_the_batch_does_not_ask_for_them(admin):
    name = {"PatientName": "Müller^Jörg"}
    batch = send(
        admin,
        {
            "a/IM1": image(0, **name),
            "a/viewer/readme.txt": b"Hello",
            "reports/SR1": image(0, SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11"),
            "Muller letter.txt": b"Dear",
            "with JORG MULLER/IM1": image(2),
            "with JORG MULLER/notes.txt": b"Hello",
            "b/IM1": image(3),
            "b/readme.txt": b"Hello",
            "autorun.inf": b"Hello",
        },
    )
    send(admin, {"scans/MRN0000.pdf": b"%PDF"})
    case = Case.objects.first()
    assert "Muller letter.txt" in admin.text(f"/cases/{case.uuid}/erase/")

    admin.delete(f"/api/v1/cases/{case.uuid}/patient/")

    assert [path.removeprefix("disc.zip/") for path in Upload.objects.values_list("path", flat=True)] == [
        "[erased]/IM1",
        "b/IM1",
        "b/readme.txt",
        "autorun.inf",
    ]
    assert admin.get(f"/batches/{batch}/").context["progress"].missing == 0


def test_a_batch_goes_with_the_cases_that_it_brought(admin, worker, tmp_path):
    earlier = upload(admin, image(0))
    batch = send(admin, {"IM1": image(0, "JPEG 2000"), "IM2": image(2), "Doe.txt": b"Hello"})
    records.work(worker)
    assert "<strong>1 case</strong>" in admin.text(f"/batches/{batch}/erase/")

    admin.post(f"/batches/{batch}/erase/")

    assert (stored(tmp_path), Upload.objects.count(), admin.json("batches/")["count"]) == ({earlier}, 1, 0)


def test_after_the_retention_period_originals_go_and_pictures_stay(admin, worker, tmp_path):
    held, _ = upload(admin, image(0, Modality="CT")), upload(admin, image(0, "new UIDs", Modality="CT"))
    records.work_with_gate(worker)
    waiting = upload(admin, image(2))
    for model in (Case, Copy):
        model.objects.update(created_at=timezone.now() - timedelta(days=31))
    young = upload(admin, image(3))
    sweep()
    assert len(list(tmp_path.glob("files/cases/*/*/original"))) == 4

    admin.post("/settings/", {"reads_required": 1, "keep_originals_days": 30})
    sweep()
    derived_files.make_next(worker.id)
    sweep()

    assert {path.parent.name for path in tmp_path.glob("files/cases/*/*/original")} == {waiting, young}
    assert "retention" in admin.get(f"/api/v1/cases/{held}/original/").json()["detail"]
    assert admin.get(f"/cases/{held}/pixels").status_code == 200
    admin.post(f"/api/v1/cases/{held}/release/")
    records.work(worker)
    assert admin.json(f"cases/{held}/")["prediction"]
