"""Training, comparing and activating model versions.

The images are synthetic and their labels are made up, so these tests check the safeguards around training and
not its accuracy.
"""

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.db.models.functions import Now

from classifier.labels import LABELS
from classifier.models import Case, ModelVersion, Prediction, TrainedPatient, TrainingJob
from classifier.network.bundle import DEFAULT_BUNDLE, NETWORKS, Bundle
from classifier.services.cases import intake
from classifier.services.metrics import comparison
from classifier.services.reading import references
from classifier.services.versions import registry
from classifier.services.worker import backfill, training_jobs, training_run
from classifier.services.worker.sweep import sweep
from tests.support import phantom, records, scored_cases

HELD_OUT, TRAINABLE = 5, 1  # The remainder of a patient's key decides whether they are held out.


def another_bundle(folder, **entries):
    shipped = Bundle.open(DEFAULT_BUNDLE)
    calibration = {**shipped.manifest["calibration"], "bias": [-30, 0, 30]}
    networks = {name: weights for name in NETWORKS if (weights := shipped.weights(name))}
    return Bundle.write(folder, {**shipped.manifest, "calibration": calibration, **entries}, networks)


def upload(seed, **typed):
    return intake.submit_film(intake.Sender(None, "command", **typed), "film.png", phantom.film(seed))[0].case


def compared(right_before, right_after, films=30):
    """Create held-out cases, of which the active version and a candidate get the given numbers right."""
    active, candidate = records.version(), records.version("candidate")
    for number in range(films):
        truth, wrong = LABELS[number % 3], LABELS[number % 3 - 1]
        facts = {"patient_key": HELD_OUT * (number + 1)}
        case = records.scored(truth if number < right_before else wrong, truth, facts=facts)
        records.predict(case, truth if number < right_after else wrong, by=candidate)
    return candidate, active


@pytest.mark.parametrize(
    ("before", "after", "verdict", "activates"),
    [(18, 28, "Better", True), (24, 25, "No clear difference", True), (28, 18, "Worse", False)],
)
def test_the_verdict_is_in_words_and_a_worse_candidate_is_refused(admin, before, after, verdict, activates):
    candidate, _ = compared(before, after)

    page = admin.text(candidate.get_absolute_url())
    admin.post(f"/models/{candidate.pk}/activate/")

    assert f'<h2 class="lead">{verdict}</h2>' in page
    assert f"{abs(after - before)} case" in page
    assert (ModelVersion.objects.get(active=True) == candidate) == activates


def test_a_candidate_that_stops_calling_other_findings_pneumonia_is_better(admin):
    candidate, _ = compared(30, 30)
    for number in range(10):
        case = records.scored("pneumonia", "other_finding", facts={"patient_key": HELD_OUT * (number + 100)})
        records.predict(case, "normal", by=candidate)

    page = admin.text(candidate.get_absolute_url())

    assert '<h2 class="lead">Better</h2>' in page
    assert "on 40 images" in page
    assert page.count("<td>Other finding</td>") == page.count("Now right") == 10


def test_rolling_back_is_allowed_even_to_a_worse_version(admin):
    candidate, first = compared(18, 28)
    ModelVersion.objects.filter(pk=first.pk).update(activated_at=Now())

    for version in (candidate, first):
        admin.post(f"/models/{version.pk}/activate/")
        assert ModelVersion.objects.get(active=True) == version


def test_every_shared_image_is_compared_unless_a_version_was_trained_on_its_patient(admin):
    candidate, active = compared(3, 3, films=3)
    for key in (TRAINABLE, TRAINABLE + 1):
        records.predict(
            records.scored(confirmed="normal", facts={"patient_key": key}), "normal", by=candidate
        )
    for key in (TRAINABLE + 2, TRAINABLE + 3):
        records.scored(confirmed="normal", facts={"patient_key": key})
    assert admin.json(f"models/{candidate.pk}/comparison/")["after"]["n"] == 5

    TrainedPatient.objects.create(version=active, patient_key=HELD_OUT)
    for key in (TRAINABLE, TRAINABLE + 2):
        TrainedPatient.objects.create(version=candidate, patient_key=key)

    found = comparison.compare(candidate, active)
    assert (found.after.n, found.trained_on, found.unscored) == (3, 3, 1)


def test_a_vendor_that_gets_every_image_right_is_not_called_worse_for_its_scale(admin):
    present = [number % 2 == 1 for number in range(130)]
    made = []
    for number, has_it in enumerate(present):
        truth, wrong = LABELS[has_it], LABELS[not has_it]
        made.append(records.scored(wrong if number < 3 else truth, truth, confidence=0.99))
    vendor = scored_cases.model("Vendor", made, [0.52 if each else 0.48 for each in present], "pneumonia")

    found, page = admin.json(f"models/{vendor.pk}/comparison/"), admin.text(vendor.get_absolute_url())

    assert (found["after"]["n"], found["after"]["kappa"]["value"]) == (130, 1)
    assert (found["verdict"], found["gains"]["brier_gain"]["value"]) == ("No clear difference", None)
    assert "Worse" not in page
    assert "probabilities" not in page


@pytest.mark.parametrize(("mistakes", "verdict"), [(0, "No clear difference"), (1, "Worse")])
def test_worse_probabilities_refuse_a_candidate_only_if_its_kappa_is_not_higher(admin, mistakes, verdict):
    _, candidate = records.version(), records.version("candidate")
    for number in range(30):
        truth, wrong = LABELS[number % 3], LABELS[number % 3 - 1]
        case = records.scored(wrong if number == 0 else truth, truth, confidence=0.99)
        records.predict(case, wrong if number < mistakes else truth, 0.4, candidate)

    page = admin.text(candidate.get_absolute_url())

    assert comparison.compare(candidate, records.version()).judgement.has_worse_probabilities
    assert f'<h2 class="lead">{verdict}</h2>' in page
    assert ("cannot be activated" in page) == ("clearly further" in page) == (verdict == "Worse")


@pytest.mark.parametrize("has_threshold", [False, True])
def test_a_refused_candidate_shows_the_comparison_that_it_lost(admin, has_threshold):
    candidate, active = compared(6, 18)
    parent = records.version("parent")
    for case in Case.objects.all():
        records.predict(case, case.confirmed_label, by=parent)
    ModelVersion.objects.filter(pk=candidate.pk).update(parent=parent)
    assert comparison.compare(candidate, active).judgement.verdict == "Better"
    opened = records.version("point") if has_threshold else candidate
    point = {"parent": candidate, "origin": "operating_point", "thresholds": {"pneumonia": 0.3}}
    ModelVersion.objects.filter(name="point").update(**point)

    page = admin.text(opened.get_absolute_url())

    assert "cannot be activated" in page
    assert '<h2 class="lead">Worse</h2>' in page
    assert "ompared with parent, on the three classes" in page
    assert "from <strong>1.00</strong> to <strong>0.40</strong>" in page


def test_a_fifth_of_patients_is_held_out_with_all_their_films(site):
    for number in range(200):
        records.queued(patient_id=f"P{number // 2}")

    held_out, others = (
        set(Case.objects.held_out(side).values_list("patient_id", flat=True)) for side in (True, False)
    )

    assert not held_out & others
    assert len(held_out | others) == 100
    assert 3 <= len(held_out) <= 45


def test_an_installed_version_scores_past_cases_without_showing_on_them(worker, admin, tmp_path):
    past = [upload(seed) for seed in range(3)]
    records.work(worker)
    shown = admin.post("/api/v1/cases/reveal/") and admin.json("cases/")
    call_command("install_model", another_bundle(tmp_path / "bundle").folder)
    version = ModelVersion.objects.get(active=False)

    admin.post(f"/models/{version.pk}/score-past/")
    live = upload(9)
    records.work(worker)

    order = list(Prediction.objects.order_by("pk").values_list("case", "version"))[3:]
    assert order[0][0] == live.pk
    assert order[1:] == [(case.pk, version.pk) for case in (*past, live)]
    assert set(version.predictions.values_list("label", flat=True)) == {"covid19"}
    assert admin.json("cases/")["results"][1:] == shown["results"]
    assert not backfill.under_way(version)

    admin.post(f"/models/{version.pk}/activate/")
    later = upload(10)
    records.work(worker)
    assert [records.fresh(case).result.version.active for case in (live, later)] == [False, True]


@pytest.mark.parametrize(
    ("calibration", "default", "threshold"),
    [
        ({}, 0.5, 0.5),
        ({"default_threshold": 0.2}, 0.2, 0.2),
        ({"threshold": 0.7, "target": "pneumonia"}, 0.5, 0.7),
    ],
)
def test_a_bundles_default_threshold_reaches_the_api(admin, tmp_path, calibration, default, threshold):
    bundle = another_bundle(tmp_path, calibration=calibration)

    version = registry.install(bundle, ModelVersion.Origin.INSTALLED)

    assert admin.json(f"models/{version.pk}/")["default_threshold"] == default
    assert (version.threshold_for("pneumonia"), version.threshold_for("covid19")) == (threshold, None)


def test_a_damaged_bundle_is_not_installed(site, tmp_path):
    folder = another_bundle(tmp_path / "bundle").folder
    (folder / "head.safetensors").write_bytes(b"other")

    with pytest.raises(CommandError, match="checksum"):
        call_command("install_model", folder)


def test_a_bundle_is_not_measured_on_patients_whose_films_it_names(worker, admin, tmp_path):
    known, same_patient, other = upload(1, patient_id="P1"), upload(2, patient_id="P1"), upload(3)
    records.work(worker)
    erased = records.fresh(other).fingerprint
    admin.delete(f"/api/v1/cases/{other.uuid}/")
    bundle = another_bundle(tmp_path, fingerprints=[records.fresh(known).fingerprint, erased])
    version = registry.install(bundle, ModelVersion.Origin.INSTALLED)
    backfill.start(admin.user, version)
    cases = [known, same_patient, upload(3, patient_id="P3"), upload(4)]
    records.work(worker)
    for case in cases:
        references.import_label(None, case, "normal")

    figures = admin.json("metrics/", version=version.name)

    assert (figures["n"], figures["left_out"]["trained_on"]) == (1, 3)
    assert admin.json("metrics/")["n"] == 4


@pytest.mark.parametrize(
    ("trainable", "held_out", "missing"),
    [
        ([20, 20, 0], 12, "20 more are missing"),
        ([58, 5, 0], 12, "at least two classes"),
        ([30, 30, 0], 4, "It has 4"),
    ],
)
def test_too_few_cases_say_what_is_missing(admin, trainable, held_out, missing):
    for number, label in enumerate(np.repeat(LABELS, trainable)):
        records.scored(confirmed=label, facts={"patient_key": TRAINABLE + 5 * number})
    for number in range(held_out):
        records.scored(confirmed=LABELS[number % 2], facts={"patient_key": HELD_OUT})
    records.scored(confirmed="unreadable", facts={"patient_key": TRAINABLE})

    assert missing in admin.post("/models/training/", follow=True).text
    assert not TrainingJob.objects.exists()


@pytest.mark.slow
def test_training_survives_restarts_and_learns_from_no_held_out_patient(worker, admin, monkeypatch):
    cases = [upload(seed) for seed in range(72)]
    records.work(worker)
    for number, case in enumerate(cases):
        references.import_label(None, case, LABELS[number % 2])
        records.give_key(case, 5 * number + (number >= 11))
    job = training_jobs.start(admin.user)
    assert "already under way" in admin.post("/models/training/", follow=True).text

    with monkeypatch.context() as stopping:
        stopping.setattr(worker, "stopping", True)
        training_run.run_next(worker)
    assert TrainingJob.objects.filter(status="queued").update(
        status="running", attempts=1, lease_until=Now()
    )  # The worker claims the job and then crashes.
    sweep()
    training_run.run_next(worker)

    job.refresh_from_db()
    assert (job.status, job.candidate.parent, job.candidate.active) == ("done", job.parent, False)
    assert set(job.candidate.trained_patients.values_list("patient_key", flat=True)) == {
        5 * n + 1 for n in range(11, 72)
    }
    assert comparison.compare(job.candidate, job.parent).after.n == 11
    page = admin.text(job.candidate.get_absolute_url())
    assert "Learning curves" in page
    assert job.parent.label in page
