"""Operating points: thresholds chosen to reach a target sensitivity or specificity.

Each is saved as a new model version with the same weights as the version that it is based on.
"""

import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from django.db.models import Q

from classifier.labels import LABELS, POSITIVE_CLASSES, score_for
from classifier.models import Case, ModelVersion, Prediction, User
from classifier.network.bundle import FORMAT_VERSION, Bundle
from classifier.network.head import PROBABILITY_DOUBTS, Calibration, softmax
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.versions import provenance, registry
from classifier.stats import operating_point

MOST_FILMS = 5000


def _cohort(version: ModelVersion, target: str, held_out: bool, user: User | None = None) -> Cohort:
    cases = Case.objects.filter(blinding.is_not_hidden(user), is_sample=False).held_out(held_out)
    return Cohort(cases, version, target)


def _tuning_cases(version: ModelVersion, target: str, user: User) -> list[tuple[float, bool, int]]:
    """Return the newest cases for choosing a threshold, as (score, has the finding, patient key) tuples.

    For an image that the version was trained on, the score is its out-of-fold score from cross-validation.
    """
    cohort, out_of_fold = _cohort(version, target, False, user), version.manifest.get("out_of_fold", {})
    was_trained_on = Q(
        standing__in=[Standing.NOT_SCORED, Standing.TRAINED_ON],
        fingerprint__in=version.trained_films.values("fingerprint"),
    )
    rows = (
        cohort.cases.filter(Q(standing=Standing.COUNTED) | was_trained_on, reference__in=cohort.labels)
        .order_by("-pk")
        .values_list(cohort.results.score, "standing", "fingerprint", "reference", "patient_key")
    )
    found = []
    for score, standing, fingerprint, reference, patient in rows[
        : MOST_FILMS + version.trained_films.count()
    ]:
        if standing == Standing.COUNTED:
            found.append((score, reference == cohort.positive, patient))
        elif fingerprint in out_of_fold:
            found.append((score_for(target, out_of_fold[fingerprint]), reference == cohort.positive, patient))
    return found[:MOST_FILMS]


def create(
    user: User, version: ModelVersion, target: str, metric: str, wanted: float, prevalence: float
) -> ModelVersion:
    """Choose a threshold using patients who are not held out, and save it as a new, inactive version.

    Those patients are then excluded from the new version's metrics.
    """
    if not version.kind.can_be_trained:
        raise Refusal("An operating point can be set only for a version of the built-in model.")
    base = version.base
    tuning = _tuning_cases(base, target, user)
    present = np.array([is_present for _, is_present, _ in tuning], bool)
    scores = np.array([score for score, _, _ in tuning])
    _check_enough(metric, wanted, present)
    shift = round(operating_point.shift_for(prevalence, present, scores), 4)
    biases = np.array([shift * (label in POSITIVE_CLASSES[target]) for label in LABELS])
    before = _calibration(base)
    calibration = replace(
        before,
        bias=tuple(np.add(before.bias, biases).round(4).tolist()),
        target=target,
        threshold=operating_point.threshold_for(
            metric, wanted, present, operating_point.shifted(scores, shift)
        ),
    )
    asked = {"metric": metric, "wanted": wanted, "prevalence": prevalence, "films": len(tuning)}
    with tempfile.TemporaryDirectory() as folder:
        source = registry.local_bundle(base)
        for name in source.file_names:
            shutil.copy(source.folder / name, folder)
        changes = {"calibration": asdict(calibration), "operating_point": asked, "out_of_fold": {}}
        bundle = Bundle.open(Path(folder)).amend(format_version=FORMAT_VERSION, **changes)
        with case_lock():
            created = registry.install(bundle, ModelVersion.Origin.OPERATING_POINT, user, base)
            provenance.note_patients(created, {patient for _, _, patient in tuning})
    derive_results(created)
    return created


def solve_again(user: User, point: ModelVersion, version: ModelVersion) -> ModelVersion:
    """Create an operating point for `version` with the same target sensitivity or specificity as `point`."""
    asked = point.manifest["operating_point"]
    return create(user, version, point.target, asked["metric"], asked["wanted"], asked["prevalence"])


def derive_results(point: ModelVersion) -> None:
    """Compute an operating point's predictions for held-out patients from its base version's predictions."""
    calibration = _calibration(point)
    biases = np.subtract(calibration.bias, _calibration(point.base).bias)
    newest = _cohort(point.base, point.target, True).counted.order_by("-pk")[:MOST_FILMS]
    known = point.base.predictions.filter(case__in=list(newest.values_list("pk", flat=True)))
    moved = [_moved(each, point, calibration, biases) for each in known]
    with case_lock():
        still_here = Case.objects.only("pk").in_bulk([each.case_id for each in moved])
        wanted = (each for each in moved if each.case_id in still_here)
        Prediction.objects.bulk_create(wanted, ignore_conflicts=True)


def _calibration(version: ModelVersion) -> Calibration:
    return Calibration(**version.manifest["calibration"])


def _check_enough(metric: str, wanted: float, present: np.ndarray) -> None:
    most, least = operating_point.films_needed(wanted), operating_point.FEWEST_FILMS
    with_it, without = (most, least) if metric == "sensitivity" else (least, most)
    if present.sum() < with_it or (~present).sum() < without:
        raise Refusal(
            f"That needs {with_it} confirmed images with the target and {without} without, "
            "from patients who are not held out. "
            f"This version has usable scores for {present.sum()} and {(~present).sum()}. "
            "Confirm more cases, and have it score past cases."
        )


def _moved(
    before: Prediction, version: ModelVersion, calibration: Calibration, biases: np.ndarray
) -> Prediction:
    """Return the operating point's prediction, computed from the base version's stored probabilities."""
    probabilities = softmax(np.log(np.maximum(list(before.probabilities.values()), 1e-300)) + biases).tolist()
    about_the_film = "" if before.doubt in PROBABILITY_DOUBTS else before.doubt
    doubt = about_the_film or calibration.doubt(probabilities)
    return Prediction(
        case_id=before.case_id,
        version=version,
        label=calibration.label(probabilities),
        uncertain=bool(doubt),
        doubt=doubt,
        engine=before.engine,
        **{f"p_{label}": each for label, each in zip(LABELS, probabilities, strict=True)},
    )
