"""A threshold for a wanted sensitivity or specificity, saved as a version with the same weights."""

import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from classifier.labels import LABELS, POSITIVE_CLASSES, score_for
from classifier.models import Case, ModelVersion, Prediction, User
from classifier.network.bundle import Bundle
from classifier.network.head import UNSURE_IF_ABNORMAL, UNSURE_OF_KIND, Calibration, softmax
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.versions import provenance, registry
from classifier.stats import operating_point

MOST_FILMS = 5000


def _latest(version: ModelVersion, user: User, target: str, held_out: bool) -> dict[Prediction, bool]:
    """Return the version's latest counted predictions, each with whether the target was present."""
    cases = Case.objects.filter(blinding.is_not_hidden(user), is_sample=False).held_out(held_out)
    cohort = Cohort(cases, version, target)
    sides = dict(cohort.counted.order_by("-pk").values_list("pk", "reference")[:MOST_FILMS])
    predictions = version.predictions.filter(case__in=sides).select_related("case")
    return {each: sides[each.case_id] == cohort.positive for each in predictions}


def create(
    user: User, version: ModelVersion, target: str, metric: str, wanted: float, prevalence: float
) -> ModelVersion:
    """Solved on the tuning patients, who then leave its figures. Nothing is activated."""
    if not version.kind.can_be_trained:
        raise Refusal("An operating point can be set only for a version of the built-in model.")
    base = version.base
    tuning = _latest(base, user, target, held_out=False)
    present = np.array(list(tuning.values()), bool)
    scores = np.array([score_for(target, list(each.probabilities.values())) for each in tuning])
    _check_enough(metric, wanted, present)
    shift = round(operating_point.shift_for(prevalence, present, scores), 4)
    biases = np.array([shift * (label in POSITIVE_CLASSES[target]) for label in LABELS])
    before = Calibration(**base.manifest["calibration"])
    calibration = replace(
        before,
        bias=tuple(np.add(before.bias, biases).round(4).tolist()),
        target=target,
        threshold=operating_point.threshold_for(
            metric, wanted, present, operating_point.shifted(scores, shift)
        ),
    )
    asked = {"metric": metric, "wanted": wanted, "prevalence": prevalence, "films": len(tuning)}
    held_out = _latest(base, user, target, held_out=True)
    with tempfile.TemporaryDirectory() as folder:
        source = registry.local_bundle(base)
        for name in source.file_names:
            shutil.copy(source.folder / name, folder)
        bundle = Bundle.open(Path(folder)).amend(calibration=asdict(calibration), operating_point=asked)
        created = registry.install(bundle, ModelVersion.Origin.OPERATING_POINT, user, base)
    with case_lock():
        provenance.note_patients(created, {each.case.patient_key for each in tuning})
        still_here = Case.objects.only("pk").in_bulk([each.case_id for each in held_out])
        moved = (
            _moved(each, created, calibration, biases) for each in held_out if each.case_id in still_here
        )
        Prediction.objects.bulk_create(moved, ignore_conflicts=True)
    return created


def _check_enough(metric: str, wanted: float, present: np.ndarray) -> None:
    most, least = operating_point.films_needed(wanted), operating_point.FEWEST_FILMS
    with_it, without = (most, least) if metric == "sensitivity" else (least, most)
    if present.sum() < with_it or (~present).sum() < without:
        raise Refusal(
            f"That needs {with_it} confirmed images with the target and {without} without, "
            "from patients who are neither held out nor used to train it. "
            f"This version has scored {present.sum()} and {(~present).sum()}."
        )


def _moved(
    before: Prediction, version: ModelVersion, calibration: Calibration, biases: np.ndarray
) -> Prediction:
    """What the new version would give, which follows from the old one's probabilities alone."""
    probabilities = softmax(np.log(np.maximum(list(before.probabilities.values()), 1e-300)) + biases).tolist()
    about_the_film = "" if before.doubt in (UNSURE_IF_ABNORMAL, UNSURE_OF_KIND) else before.doubt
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
