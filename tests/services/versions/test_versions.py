"""Training here is on phantoms, whose labels are made up: what is tested is the care around it."""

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
from tests.support import phantom, records

HELD_OUT, TRAINABLE = 5, 1  # a patient's key decides, by its remainder


def another_bundle(folder, **entries):
    shipped = Bundle.open(DEFAULT_BUNDLE)
    calibration = {**shipped.manifest["calibration"], "bias": [-30, 0, 30]}
    networks = {name: weights for name in NETWORKS if (weights := shipped.weights(name))}
    return Bundle.write(folder, {**shipped.manifest, "calibration": calibration, **entries}, networks)


def upload(seed, **typed):
    return intake.submit_film(intake.Sender(None, "command", **typed), "film.png", phantom.film(seed))[0].case


def compared(right_before, right_after, films=30):
    """Held-out patients, and a candidate that is right on the first so many."""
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


def test_rolling_back_is_allowed_even_to_a_worse_version(admin):
    candidate, first = compared(18, 28)
    ModelVersion.objects.filter(pk=first.pk).update(activated_at=Now())

    for version in (candidate, first):
        admin.post(f"/models/{version.pk}/activate/")
        assert ModelVersion.objects.get(active=True) == version


def test_only_held_out_patients_whom_neither_version_knows_are_compared(site):
    candidate, active = compared(3, 3, films=3)
    records.predict(
        records.scored(confirmed="normal", facts={"patient_key": TRAINABLE}), "normal", by=candidate
    )
    TrainedPatient.objects.create(version=active, patient_key=HELD_OUT)

    assert comparison.compare(candidate, active).after.n == 2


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
    records.scored(confirmed="other_finding", facts={"patient_key": TRAINABLE})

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
    )  # and then a crash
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
    assert job.parent.name in page
