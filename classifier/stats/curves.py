"""Statistics that use a model's scores and not only its labels: ROC curves, calibration and thresholds."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.stats.intervals import Estimate, patient_numbers, proportion, variance_of_mean, wilson

CALIBRATION_BINS = 10
ROC_POINTS = 200


@dataclass(frozen=True)
class Roc:
    auc: float | None
    auc_interval: Estimate
    positives: int
    negatives: int
    false_positive_rates: list[float]
    sensitivities: list[float]


@dataclass(frozen=True)
class CalibrationBin:
    confidence: float
    right: Estimate


@dataclass(frozen=True)
class Threshold:
    """The sensitivity and specificity when every score at or above `at` counts as positive."""

    at: float
    sensitivity: Estimate
    specificity: Estimate


def auc_and_influence(present: NDArray[np.bool_], scores: ArrayLike) -> tuple[float, NDArray[np.float64]]:
    """Return the AUC and each image's influence on it. There must be both positive and negative images."""
    positives, films = int(present.sum()), len(present)
    rank = np.unique(np.asarray(scores, float), return_inverse=True)[1]

    def share_below(among: NDArray[np.bool_]) -> NDArray[np.float64]:
        counts = np.bincount(rank, weights=among)
        return (counts.cumsum() - counts / 2)[rank] / counts.sum()

    # For each image, the fraction of images of the other class that it is correctly ranked against.
    placed = np.where(present, share_below(~present), 1 - share_below(present))
    value = float(placed[present].mean())
    return value, (placed - value) * films / np.where(present, positives, films - positives)


def auc(present: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return the AUC with its 95% interval.

    The variance is DeLong's, adjusted for several images per patient as in Obuchowski (1997).
    """
    present = np.asarray(present, bool)
    if (films := len(present)) == 0 or present.all() or not present.any():
        return Estimate(n=films)
    (value, influence), numbers = auc_and_influence(present, scores), patient_numbers(patients, films)
    variance = variance_of_mean(influence, numbers)
    # The variance is zero, so use the number of patients in the smaller class as the sample size.
    if variance < 1e-15:
        effective: float = min(len(np.unique(numbers[side])) for side in (present, ~present))
    else:
        effective = value * (1 - value) / variance
    return Estimate(value, *wilson(value, effective), n=films)


def roc(present: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Roc:
    present = np.asarray(present, bool)
    positives, negatives = int(present.sum()), int((~present).sum())
    if not positives or not negatives:
        return Roc(None, Estimate(n=len(present)), positives, negatives, [], [])
    rank = np.unique(-np.asarray(scores, float), return_inverse=True)[1]
    found = np.r_[0, np.bincount(rank, weights=present).cumsum()] / positives
    false = np.r_[0, np.bincount(rank, weights=~present).cumsum()] / negatives
    # Keep only evenly spaced points for drawing. The AUC is computed from all of them.
    kept = np.unique(np.r_[np.searchsorted(found + false, np.linspace(0, 2, ROC_POINTS)), len(found) - 1])
    area = auc(present, scores, patients)
    return Roc(area.value, area, positives, negatives, false[kept].tolist(), found[kept].tolist())


def calibration(
    probabilities: ArrayLike, confirmed: ArrayLike, patients: ArrayLike | None = None
) -> list[CalibrationBin]:
    """Return how often the most probable class was correct, in equal-width bins of its probability."""
    probabilities = np.asarray(probabilities, float)
    if not len(probabilities):
        return []
    numbers = patient_numbers(patients, len(probabilities))
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == np.asarray(confirmed)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    members = (bins == number for number in np.unique(bins))
    return [CalibrationBin(float(confidence[m].mean()), proportion(right[m], numbers[m])) for m in members]


def calibration_error(probabilities: ArrayLike, confirmed: ArrayLike) -> float | None:
    """Return the expected calibration error, which is the mean gap between confidence and accuracy."""
    bins = calibration(probabilities, confirmed)
    if not bins:
        return None
    gaps = [abs(b.confidence - (b.right.value or 0)) for b in bins]
    return float(np.average(gaps, weights=[b.right.n for b in bins]))


def at_threshold(present: ArrayLike, scores: ArrayLike, patients: ArrayLike, at: float) -> Threshold:
    present, called, patients = np.asarray(present, bool), np.asarray(scores) >= at, np.asarray(patients)
    return Threshold(
        at, proportion(called[present], patients[present]), proportion(~called[~present], patients[~present])
    )


def at_sensitivity(
    present: ArrayLike, scores: ArrayLike, patients: ArrayLike, wanted: float
) -> Threshold | None:
    """Return the highest threshold that gives at least this sensitivity on these images."""
    positives = np.sort(np.asarray(scores, float)[np.asarray(present, bool)])[::-1]
    if not len(positives):
        return None
    return at_threshold(
        present, scores, patients, float(positives[ceil(round(wanted * len(positives), 6)) - 1])
    )


def predictive_values(threshold: Threshold, prevalence: float) -> tuple[float | None, float | None]:
    """Return the positive and negative predictive values at the given prevalence."""
    sensitivity, specificity = threshold.sensitivity.value, threshold.specificity.value
    if sensitivity is None or specificity is None:
        return None, None
    true_positive, true_negative = sensitivity * prevalence, specificity * (1 - prevalence)
    positive = true_positive + (1 - specificity) * (1 - prevalence)
    negative = true_negative + (1 - sensitivity) * prevalence
    return (true_positive / positive if positive else None), (true_negative / negative if negative else None)
