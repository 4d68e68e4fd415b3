"""Shadow models score after the active one, in processes of their own, and never change a case's result."""

import threading
from contextlib import closing

import psutil
import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from classifier.models import Backfill, Case, Delivery, Event, ModelVersion, Score, ShadowJob, Status, Webhook
from classifier.services.cases import copies, erasure
from classifier.services.monitoring import operations
from classifier.services.shared import files, jobs
from classifier.services.shared.locks import case_lock
from classifier.services.versions import registry
from classifier.services.worker import backfill, queue, scoring_loop, shadow_scoring, shadows, sweep
from classifier.services.worker.shadow_scoring import ShadowScorer, versions_with_work
from tests.services.versions.test_versions import another_bundle
from tests.support import onnx_models, phantom, records, toy_kind
from tests.support.servers import until
from tests.support.shadows import at_normal_priority, install, run_shadows
from tests.support.validations import started


def picture(number):
    return phantom.chest(number, (300, 260))


def upload(worker, *pictures, **fields):
    cases = [records.queued(data=phantom.png(each), **fields) for each in pictures]
    Case.objects.waiting().update(released=True)
    scoring_loop.score_for_a_turn(worker)
    return [records.fresh(case) for case in cases]


def state(admin, version):
    return admin.json(f"models/{version.pk}/scoring/")


def switch(admin, version, on):
    return admin.put(f"/api/v1/models/{version.pk}/scoring/", {"shadow": on}, "application/json")


def children():
    return [each for each in psutil.Process().children() if "isolated_child" in " ".join(each.cmdline())]


@pytest.fixture
def fellow(worker, tmp_path):
    return install(onnx_models.write(tmp_path / "fellow"), "--shadow")


@pytest.fixture
def toy(worker, tmp_path):
    return lambda behaviour="works": install(toy_kind.write(tmp_path / behaviour, behaviour), "--shadow")


def test_a_waiting_job_moves_to_the_case_that_its_copy_joins(worker, fellow):
    case, copy = upload(worker, picture(1), picture(2))
    case.shadow_jobs.all().delete()

    with case_lock():
        copies.join(None, case, copy)
    run_shadows()

    assert case.scores.filter(version=fellow).exists()


def test_an_onnx_model_scores_the_whole_image_as_onnx_runtime_does(worker, fellow, admin):
    framed = picture(1).copy()
    framed[:60], framed[:, :50] = 0, 0
    cases = upload(worker, framed, picture(2))
    assert state(admin, fellow)["waiting"] == 2
    events = Event.objects.count()

    run_shadows()

    for case, image in zip(cases, (framed, picture(2)), strict=True):
        effusion, _, pneumothorax = onnx_models.run(onnx_models.linear(), onnx_models.stretched(image))
        assert {each.finding_id: (each.value, each.positive) for each in case.scores.all()} == {
            "effusion": (pytest.approx(effusion, abs=1e-5), effusion >= 0.4),
            "pneumothorax": (pytest.approx(pneumothorax, abs=1e-5), pneumothorax >= 0.2),
        }
        assert records.fresh(case).result == case.result
    assert (ShadowJob.objects.count(), Event.objects.count(), children()) == (0, events, [])


def test_a_new_kind_of_model_takes_one_class(worker, toy, admin):
    version = toy()
    bright, dark = onnx_models.calm(picture(1)), picture(2) // 3
    cases = upload(worker, bright, dark, onnx_models.calm(picture(3)))
    for case, present in zip(cases, (True, False, False), strict=True):
        records.import_findings(case, edema=present)

    run_shadows()

    figures = admin.json("metrics/", version="works", target="edema")
    assert (figures["n"], figures["confusion_matrix"]) == (3, [[1, 1], [0, 1]])
    assert cases[1].scores.get().value == pytest.approx(dark.mean() / 255)
    assert files.read(version.file_keys[0]) == b"works"


def test_a_shadow_result_reaches_no_clinician_feed_or_webhook(worker, fellow, clinician, tmp_path):
    candidate = install(another_bundle(tmp_path / "bundle").folder, "--shadow")
    Webhook.objects.create(url="http://127.0.0.1/", scored=True)
    (case,) = upload(worker, picture(1), by=clinician)

    def outside():
        replies = [clinician.json(path) for path in (f"cases/{case.uuid}/", "cases/", "changes/")]
        return replies, list(Event.objects.values()), list(Delivery.objects.values())

    before = outside()
    run_shadows()

    assert (case.scores.count(), case.predictions.count(), Delivery.objects.count()) == (2, 2, 1)
    assert outside() == before
    page = clinician.text(case.get_absolute_url())
    assert [name for name in (fellow.name, candidate.name, candidate.title) if name in page] == []


def test_a_bundle_gives_the_same_result_in_shadow_as_in_the_pool(worker, admin, tmp_path):
    candidate = install(another_bundle(tmp_path / "bundle").folder, "--shadow")
    (case,) = upload(worker, picture(1))

    run_shadows()

    ((_, expected),) = backfill.scores_of([case], worker.model(candidate.pk))
    stored = candidate.predictions.get()
    assert tuple(stored.probabilities.values()) == pytest.approx(expected.probabilities, abs=1e-6)
    assert (stored.label, bool(stored.summary.filters)) == ("covid19", True)
    assert records.fresh(case).result.version.active


@pytest.mark.slow
def test_activating_a_shadow_version_lets_the_retired_one_run_in_shadow(worker, admin, tmp_path):
    first = ModelVersion.objects.get()
    second = install(another_bundle(tmp_path / "bundle").folder, "--shadow")
    assert "is the active model" in switch(admin, first, True).text
    upload(worker, picture(1))

    registry.activate(admin.user, second)
    assert switch(admin, first, True).json()["shadow"]
    upload(worker, picture(2))
    run_shadows()

    assert not state(admin, second)["shadow"]
    assert (first.predictions.count(), second.predictions.count(), ShadowJob.objects.count()) == (2, 2, 0)
    assert [case.result.version for case in Case.objects.order_by("pk")] == [first, second]


def test_the_stored_picture_is_used_once_the_original_has_been_removed(worker, fellow, admin):
    kept, lost = upload(worker, picture(1), picture(2))
    records.show_pictures(worker)
    Case.objects.update(original_removed=True)
    files.remove([kept.original_key, lost.original_key, lost.picture_key])

    run_shadows()

    expected = onnx_models.run(onnx_models.linear(), onnx_models.stretched(picture(1)))[0]
    assert kept.scores.get(finding="effusion").value == pytest.approx(expected, abs=1e-5)
    # A lost file does not count as a failure of the model.
    assert not lost.scores.exists()
    assert state(admin, fellow)["failures"] == [{"reason": files.LOST, "count": 1}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("spins", "longer than the limit of 1 seconds"), ("grows", "more memory than the limit of 4 GB")],
)
def test_a_graph_that_exceeds_a_limit_fails_on_that_image_alone(worker, settings, tmp_path, fault, reason):
    install(onnx_models.write_misbehaving(tmp_path / "model", fault), "--shadow")
    settings.SHADOW_SECONDS = 1 if fault == "spins" else 60
    bad, good = upload(worker, picture(1), onnx_models.calm(picture(2)))

    run_shadows()

    failed = bad.scores.get(finding="effusion")
    assert (failed.answer, failed.value, failed.positive) == ("failed", None, None)
    assert reason in failed.detail
    assert good.scores.filter(value__isnull=False).count() == 2


def test_a_score_that_is_not_a_probability_is_a_failure(worker, toy, admin, tmp_path):
    version = install(onnx_models.write_misbehaving(tmp_path / "model", "gives NaN"), "--shadow")
    toy("exaggerates")
    (case,) = upload(worker, picture(1))

    run_shadows()

    assert {each.finding_id: (each.answer, each.detail) for each in case.scores.all()} == {
        "effusion": ("failed", "The model's score for effusion is not a number."),
        "pneumothorax": ("", ""),
        "edema": ("failed", "The model's score for edema is not between 0 and 1."),
    }
    good = case.scores.get(finding="pneumothorax")
    admin.post(f"/models/{version.pk}/retry/")
    run_shadows()
    assert (case.scores.get(finding="pneumothorax"), case.scores.count()) == (good, 3)


@pytest.mark.slow
def test_a_model_that_keeps_crashing_is_paused_and_can_be_resumed(worker, toy, admin, reviewer):
    crashing, working = toy("aborts"), toy()
    upload(worker, *map(picture, range(7)))

    run_shadows()

    reason = "The model's process crashed (Aborted)."
    found = state(admin, crashing)
    assert (found["paused_reason"], found["failed"], found["waiting"]) == (reason, 5, 2)
    assert "paused because it kept failing" in reviewer.text(crashing.get_absolute_url())
    assert working.scores.filter(answer="").count() == 7
    assert (list(versions_with_work()), list(operations._queue_troubles(timezone.now()))) == ([], [])
    assert admin.post(f"/api/v1/models/{crashing.pk}/score-past/").status_code == 409

    assert reviewer.post(f"/api/v1/models/{crashing.pk}/scoring/retry/").status_code == 403
    found = admin.post(f"/api/v1/models/{crashing.pk}/scoring/retry/").json()
    assert (found["paused_reason"], found["failed"], found["waiting"]) == ("", 0, 7)
    assert not crashing.scores.exists()


def test_a_model_whose_files_are_lost_is_paused_and_keeps_its_queue(
    worker, fellow, admin, settings, tmp_path
):
    settings.BUNDLE_CACHE_DIR = tmp_path / "cache"
    graph = files.read(key := fellow.file_keys[0])
    files.write(key, graph[:-1] + b"x")
    upload(worker, picture(1))

    run_shadows()

    found = state(admin, fellow)
    assert (found["paused_reason"], found["waiting"], found["failed"]) == (registry.FILES_LOST, 1, 0)
    files.write(key, graph)
    admin.post(f"/models/{fellow.pk}/retry/")
    run_shadows()
    assert fellow.scores.filter(answer="").count() == 2


def test_a_storage_outage_only_delays_a_job(worker, fellow, monkeypatch):
    upload(worker, picture(1), picture(2))

    def refuse(*_):
        raise OSError

    with monkeypatch.context() as outage:
        outage.setattr(default_storage, "open", refuse)
        run_shadows()

    assert set(ShadowJob.objects.values_list("status", "attempts")) == {("queued", 0)}
    # The scorer waits for the next poll, instead of running through a long queue and locking for each job.
    assert ShadowJob.objects.exclude(not_before=None).update(not_before=None) == 1
    run_shadows()
    assert fellow.scores.count() == 4


def test_switching_off_drops_a_long_queue_in_chunks_and_no_other(worker, toy, admin, monkeypatch):
    monkeypatch.setattr(shadows, "JOBS_DROPPED_AT_ONCE", 2)
    version, other = toy(), toy("sleeps")
    for _ in range(5):
        shadows.queue_for_all([records.scored()])

    assert switch(admin, version, False).json()["waiting"] == 0
    assert state(admin, other)["waiting"] == 5


def test_the_model_runs_without_django_or_the_settings(worker, toy):
    toy("reports")
    upload(worker, picture(1))
    run_shadows()
    assert Score.objects.get().detail == "The model failed: Django: False, settings: False"


def test_a_job_survives_an_interruption_and_a_dead_worker(worker, toy):
    version = toy("sleeps")
    upload(worker, picture(1))

    with at_normal_priority(), closing(ShadowScorer(version)) as scorer:
        threading.Thread(target=lambda: until(lambda: scorer._model) and scorer.interrupt()).start()
        scorer.score_next()
    assert ShadowJob.objects.values_list("status", "attempts").get() == ("queued", 0)

    jobs.claim(ShadowJob.objects.all(), scorer.id)
    ShadowJob.objects.update(lease_until=version.created_at)
    sweep.sweep()
    assert (list(versions_with_work()), Score.objects.count()) == ([version], 0)


@pytest.mark.parametrize("event", ["erased", "switched off", "held"])
def test_nothing_is_stored_for_a_job_that_was_overtaken(worker, toy, admin, monkeypatch, event):
    version = toy()
    upload(worker, picture(1))
    score = shadow_scoring._score

    def score_and_be_overtaken(model, case):
        outcome = score(model, case)
        if event == "erased":
            erasure.erase(admin.user, Case.objects.all())
        elif event == "held":
            Case.objects.update(status=Status.HELD, result=None)
        else:
            admin.post(f"/models/{version.pk}/shadow/", {"stop": ""})
        return outcome

    monkeypatch.setattr(shadow_scoring, "_score", score_and_be_overtaken)
    run_shadows()

    assert (Score.objects.count(), ShadowJob.objects.count()) == (0, 0)


def test_a_held_case_waits_for_its_release_and_a_copy_is_scored_once(worker, toy, admin):
    toy()
    held = records.queued(data=phantom.dicom(picture(1), ViewPosition="LL"))
    records.work_with_gate(worker)
    assert (records.fresh(held).status, ShadowJob.objects.count()) == ("held", 0)

    queue.release(admin.user, held)
    records.work_with_gate(worker)
    (case,) = upload(worker, picture(2))
    records.queued(data=phantom.saved(picture(2), "BMP"))
    records.work(worker)
    assert versions_with_work().exists()
    records.queued()
    assert not versions_with_work().exists()  # The active model goes first.
    Case.objects.waiting().update(status=Status.REFUSED)
    run_shadows()

    assert sorted(Score.objects.values_list("case", flat=True)) == [held.pk, case.pk]


def test_past_cases_are_scored_outside_the_pool_and_once_each(worker, admin, tmp_path, monkeypatch):
    monkeypatch.setattr(shadow_scoring, "PAST_CASES_AT_ONCE", 2)
    monkeypatch.setattr(Backfill, "RANGE", 3)
    *cases, lost = upload(worker, *map(picture, range(6)))
    files.remove([lost.original_key])
    version = install(toy_kind.write(tmp_path / "toy"))
    switch(admin, version, True)
    admin.post(f"/models/{version.pk}/score-past/")
    # On PostgreSQL, primary keys continue from earlier tests, which would leave thousands of empty ranges.
    Backfill.objects.filter(last__lt=cases[0].pk).delete()
    assert not backfill.work_next(worker)

    # Switching shadow mode off deletes the jobs that the backfill queued, so it must queue them again.
    scorer = ShadowScorer(version)
    until(lambda: scorer.score_next() and ShadowJob.objects.exists())
    assert switch(admin, version, False).json()["waiting"] == 0
    run_shadows()

    assert sorted(version.scores.values_list("case", flat=True)) == [case.pk for case in cases]
    found = state(admin, version)
    assert (found["scoring_past"], found["unscored"], found["failed"]) == (False, 1, 1)


def test_a_validation_has_an_onnx_model_score_its_cohort_alone(worker, admin, reviewer, tmp_path):
    upload(worker, *map(picture, range(4)))
    version = install(onnx_models.write(tmp_path / "fellow"))
    validation = started(admin, [reviewer], versions=[version.name], targets=["effusion"], sample_size=2)
    assert validation.backfills.exists()

    run_shadows()

    cohort = set(validation.members.values_list("case", flat=True))
    assert (set(version.scores.values_list("case", flat=True)), len(cohort)) == (cohort, 2)
    assert not validation.backfills.exists()


def test_a_validations_cohort_is_scored_before_other_past_cases(toy, admin, reviewer):
    for _ in range(6):
        records.scored()
    backfill.start(admin.user, version := toy())
    validation = started(admin, [reviewer], versions=[version.name], targets=["edema"], sample_size=2)

    ShadowScorer(version).score_next()

    queued, cohort = (set(each.values_list("case")) for each in (version.shadow_jobs, validation.members))
    assert (queued, len(cohort)) == (cohort, 2)


def test_only_admins_switch_shadow_mode_and_only_for_models_that_run_here(fellow, admin, reviewer, clinician):
    path = f"/api/v1/models/{fellow.pk}/scoring/"
    assert (clinician.get(path).status_code, switch(reviewer, fellow, False).status_code) == (403, 403)
    assert "Switch off" not in reviewer.text(fellow.get_absolute_url())
    assert "Switch off" in admin.text(fellow.get_absolute_url())
    assert admin.put(path, {}, "application/json").status_code == 400

    imported = records.vendor(effusion=0.5)
    ModelVersion.objects.filter(pk=imported.pk).update(kind_code="imported_scores")
    assert switch(admin, imported, True).status_code == 409
    assert admin.post(f"/api/v1/models/{fellow.pk}/activate/").status_code == 409
    assert list(ModelVersion.objects.filter(shadow=True)) == [fellow]
