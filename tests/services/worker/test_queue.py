from datetime import timedelta
from uuid import uuid4

import pytest
from django.db.models.functions import Now

from classifier.models import Case, PendingRemoval, Prediction, Worker
from classifier.services.cases import batches
from classifier.services.shared import files, jobs
from classifier.services.site import health
from classifier.services.worker import heartbeat, scoring
from classifier.services.worker.sweep import sweep
from tests.support import phantom, records

LONG_AGO = Now() - timedelta(hours=1)


def upload(person, data, **fields):
    return Case.objects.get(
        uuid=person.post("/api/v1/cases/", {"image": records.file_of(data), **fields}).json()["id"]
    )


def claim(worker, most):
    return jobs.claim(Case.objects.order_by("priority", "pk"), worker, most)


def worker_dies():
    Case.objects.filter(status="running").update(lease_until=LONG_AGO)
    sweep()


def test_single_uploads_go_before_bulk_however_the_bulk_was_sent(clinician, outsider):
    in_batch = records.queued(clinician, batch=batches.open_batch(clinician.user, expected=100))
    one_by_one = [records.queued(clinician) for _ in range(7)]
    single = records.queued(outsider)

    order = [claim(uuid4(), 1)[0] for _ in range(9)]

    assert order == [*one_by_one[:5], single, in_batch, *one_by_one[5:]]
    assert claim(uuid4(), 1) == []


def test_a_case_that_kills_three_workers_fails_alone(site):
    killer, *mates = (records.queued() for _ in range(3))

    assert claim(uuid4(), 8) == [killer, *mates]
    for _ in range(2):
        worker_dies()
        assert claim(uuid4(), 8) == [killer]
    worker_dies()

    assert [records.fresh(case).status for case in (killer, *mates)] == ["failed", "queued", "queued"]
    assert claim(uuid4(), 8) == mates[:1]


def test_a_worker_that_lost_its_claim_writes_nothing(worker, clinician, monkeypatch):
    case, rival = upload(clinician, phantom.film()), uuid4()
    Case.objects.update(released=True)
    scorer = worker.active_model().scorer
    score = scorer.score

    def score_too_slowly(*films):
        worker_dies()
        claim(rival, 1)
        return score(*films)

    monkeypatch.setattr(scorer, "score", score_too_slowly)
    scoring.score_next(worker)

    assert (records.fresh(case).claim, Prediction.objects.count()) == (rival, 0)


def test_a_heartbeat_keeps_a_live_processs_cases_and_frees_a_dead_ones(site):
    cases = {}
    for pid in (1, 2):
        records.queued()
        process = Worker.objects.create(id=uuid4(), node="node", pid=pid, seen_at=LONG_AGO)
        cases[pid] = claim(process.id, 1)[0]
    Case.objects.filter(pk=cases[1].pk).update(lease_until=LONG_AGO)
    assert health.scoring_problem() == health.NO_WORKER

    heartbeat.beat("node", live_pids=lambda: [1])
    sweep()

    assert [records.fresh(cases[pid]).status for pid in (1, 2)] == ["running", "queued"]
    assert health.scoring_problem() == ""


def test_a_file_that_cannot_be_read_names_its_cause_and_harms_no_other(worker, clinician):
    cut = upload(clinician, phantom.jpeg(phantom.chest())[:5000])
    text = upload(clinician, b"a,b\n1,2\n")
    whole = upload(clinician, phantom.film())

    records.work(worker)

    assert [records.fresh(case).status for case in (cut, text, whole)] == ["refused", "refused", "scored"]
    assert "text" in records.fresh(text).reason
    assert "cut short" in clinician.text(cut.get_absolute_url())


def test_a_held_film_gets_no_label_until_a_reviewer_releases_it(worker, clinician, reviewer):
    case = upload(clinician, phantom.dicom(phantom.chest(), Modality="CT"))
    records.work_with_gate(worker)
    held = clinician.json(f"cases/{case.uuid}/")
    assert (held["status"], held["prediction"]) == ("held", None)
    assert "CT" in held["reason"]

    assert reviewer.post(f"/api/v1/cases/{case.uuid}/release/").status_code == 202
    records.work_with_gate(worker)

    assert clinician.json(f"cases/{case.uuid}/")["prediction"]
    assert reviewer.post(f"/api/v1/cases/{case.uuid}/release/").status_code == 409


def test_our_own_fault_fails_one_case_which_can_be_retried(worker, clinician, admin, monkeypatch):
    case = upload(clinician, phantom.film())
    with monkeypatch.context() as broken:
        broken.setattr(worker.active_model().scorer, "score", lambda *_: 1 / 0)
        records.work(worker)
    assert records.fresh(case).status == "failed"

    admin.post("/status/retry/")
    records.work(worker)

    assert records.fresh(case).status == "scored"


def test_typed_facts_take_the_place_of_the_files(worker, clinician):
    tags = {"PatientID": "007", "AccessionNumber": "A1", "StudyDate": "20210506", "PatientAge": "061Y"}
    case = upload(clinician, phantom.dicom(phantom.chest(), **tags), patient_id="STUDY-1")

    records.work(worker)

    shown = clinician.json(f"cases/{case.uuid}/")
    assert [shown[fact] for fact in ("patient_id", "accession", "study_date", "age")] == [
        "STUDY-1",
        "A1",
        "2021-05-06",
        61,
    ]


def test_a_prediction_is_never_edited(site):
    with pytest.raises(TypeError):
        records.scored().result.save()


def test_the_sweep_removes_a_file_whose_case_never_committed(site, monkeypatch):
    kept = records.queued()
    monkeypatch.setattr("classifier.services.cases.intake._expose_and_audit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        records.queued()
    stray = f"{PendingRemoval.objects.get().prefix}/original"
    sweep()
    assert files.exists(stray)

    PendingRemoval.objects.update(due_at=LONG_AGO)
    sweep()

    assert (files.exists(stray), files.exists(kept.original_key)) == (False, True)
