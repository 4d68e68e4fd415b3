from django.contrib.sessions.models import Session
from django.db.models.functions import Now

from classifier.models import AuditEvent, Case, Overlay, PendingRemoval, Prediction, Read, Upload
from classifier.services.shared import files
from classifier.services.worker.sweep import sweep
from tests.support import records


def stored(tmp_path):
    return {path.parent.name for path in (tmp_path / "files").glob("cases/*/*/*")}


def test_erasing_a_patient_removes_every_row_and_file_of_theirs_alone(admin, tmp_path):
    doomed = [records.scored(confirmed="normal", patient_id="P1", site="North") for _ in range(2)]
    namesake = records.scored(confirmed="normal", patient_id="P1", site="South")
    url = f"{doomed[0].get_absolute_url()}erase/"
    assert "all 2 cases" in admin.text(url)

    admin.post(url, {"scope": "patient"})

    assert stored(tmp_path) == {str(namesake.uuid)}
    assert [model.objects.count() for model in (Case, Upload, Prediction, Overlay, Read)] == [1] * 5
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

    assert "AB-1234" not in str([row.get_decoded() for row in Session.objects.all()])
    assert other.get_absolute_url() in reviewer.text(others_list)
