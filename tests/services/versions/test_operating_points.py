import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.labels import LABELS, POSITIVE_CLASSES, label_of, score_for
from classifier.models import Case, ModelVersion, Prediction
from classifier.services.reading import references
from classifier.services.versions import operating_points, registry
from classifier.services.worker import backfill, training_jobs, training_run
from tests.support import records
from tests.support.phantom import film

ASKED = {"target": "pneumonia", "metric": "sensitivity", "wanted": 0.9, "prevalence": 0.02}


@given(st.tuples(*[st.floats(0.001, 1)] * 3), st.sampled_from(list(POSITIVE_CLASSES)), st.floats(0, 1))
def test_the_target_is_named_exactly_from_its_threshold(weights, target, threshold):
    probabilities = [each / sum(weights) for each in weights]
    is_named = label_of(probabilities, 2, target, threshold) in POSITIVE_CLASSES[target]
    assert is_named == (score_for(target, probabilities) >= threshold)


def test_a_point_is_solved_on_tuning_patients_shown_on_the_others_and_then_scores(admin, worker):
    shipped = ModelVersion.objects.get()
    solve = f"/api/v1/models/{shipped.pk}/operating-point/"
    records.upload(admin, film())
    records.work(worker)
    records.give_key(real := Case.objects.get(), 5)
    admin.read(real, "pneumonia")
    assert "needs 20 confirmed images" in admin.post(solve, ASKED).json()["detail"]
    for number in range(48):
        label = LABELS[number % 2]
        records.predict(
            records.scored(confirmed=label, facts={"patient_key": 5 * number + 1}),
            label,
            0.4 + number / 100,
            shipped,
        )

    point = ModelVersion.objects.get(pk=admin.post(solve, ASKED).json()["id"])

    assert point.manifest["checksums"] == shipped.manifest["checksums"]
    assert ModelVersion.objects.get(active=True) == shipped
    assert admin.json(f"models/{point.pk}/comparison/")["after"]["n"] == 1
    assert "On patients who were not used to set it" in admin.text(point.get_absolute_url())
    derived, (_, scored) = (
        Prediction.objects.get(version=point),
        backfill.scores_of([records.fresh(real)], worker.model(point.pk))[0],
    )
    assert list(derived.probabilities.values()) == pytest.approx(scored.probabilities, rel=1e-3)
    assert (derived.label, derived.doubt) == (scored.label, scored.doubt)
    assert derived.p_abnormal < real.result.p_abnormal
    assert point.trained_patients.count() == 48

    assert admin.post(f"/api/v1/models/{point.pk}/activate/").json()["active"]
    records.upload(admin, film(1))
    records.work(worker)
    assert "threshold for pneumonia" in admin.text(Case.objects.latest("pk").get_absolute_url())


@pytest.mark.slow
def test_training_while_a_threshold_is_active_solves_it_again_for_the_candidate(admin, worker):
    shipped = ModelVersion.objects.get()
    for seed in range(72):
        records.upload(admin, film(seed))
    records.work(worker)
    *earlier, later = Case.objects.order_by("-pk")
    for number, case in enumerate([later, *earlier]):
        records.give_key(case, 5 * number + (number >= 11))
    for number, case in enumerate(earlier):
        references.import_label(None, case, LABELS[number % 2])
    point = operating_points.create(admin.user, shipped, **ASKED)
    registry.activate(admin.user, point)
    references.import_label(None, later, "normal")

    job = training_jobs.start(admin.user)
    training_run.run_next(worker)

    job.refresh_from_db()
    candidate, weights = job.candidate, job.candidate.base
    assert (job.status, job.reason, weights.origin, weights.parent) == ("done", "", "trained", shipped)
    assert candidate.target == "pneumonia"
    assert candidate.manifest["operating_point"] == point.manifest["operating_point"]
    assert candidate.manifest["checksums"] == weights.manifest["checksums"] != shipped.manifest["checksums"]
    found = admin.json(f"models/{candidate.pk}/comparison/")
    assert (found["baseline"], found["after"]["n"]) == (point.name, 11)
    assert admin.json(f"models/{weights.pk}/comparison/")["baseline"] == shipped.name
    assert "stops using that threshold" in admin.text(weights.get_absolute_url())

    # Its scores for the images that it was trained on must not be used, and an erased case drops out.
    backfill.start(admin.user, weights)
    records.work(worker)
    assert operating_points.solve_again(admin.user, point, weights) == candidate
    admin.delete(f"/api/v1/cases/{earlier[-1].uuid}/")
    other = operating_points.create(admin.user, weights, **ASKED | {"metric": "specificity"})
    assert other.manifest["operating_point"]["films"] == 60

    # A second training has no image that its parent has not seen.
    registry.activate(admin.user, other)
    job = training_jobs.start(admin.user)
    training_run.run_next(worker)
    job.refresh_from_db()
    assert (job.status, job.candidate.thresholds) == ("done", {})
    assert "The candidate has no threshold, because" in admin.text("/models/")
