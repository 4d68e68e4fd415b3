"""Specificity at a chosen sensitivity, with intervals that allow for the threshold being estimated."""

from dataclasses import dataclass
from math import ceil, floor, hypot, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.stats.curves import at_sensitivity
from classifier.stats.intervals import Estimate, effective_films, patient_numbers, variance_of_mean, wilson

MOST_OVERSHOOT = 0.02
"""How far tied scores may push the sensitivity above the requested one and still count as a match."""


@dataclass(frozen=True, eq=False)
class Matched:
    """The operating point at the highest threshold that gives at least the requested sensitivity."""

    threshold: float
    sensitivity: float
    specificity: Estimate
    is_close: bool
    """False if tied scores leave no threshold near the wanted sensitivity."""
    reach: tuple[float, float]
    """How far the specificity's interval extends below and above it."""
    influence: NDArray[np.float64]
    """Each image's influence on the specificity, directly or through the threshold."""


def match(present: ArrayLike, scores: ArrayLike, patients: ArrayLike, wanted: float) -> Matched | None:
    """Return the operating point for this sensitivity, or None unless there are images of both classes."""
    present, scores, patients = np.asarray(present, bool), np.asarray(scores, float), np.asarray(patients)
    point = at_sensitivity(present, scores, patients, wanted)
    if not point or (found := point.sensitivity.value) is None or (value := point.specificity.value) is None:
        return None
    called, ranked = scores >= point.at, np.r_[np.inf, np.sort(scores[present])[::-1], -np.inf]
    positives = len(ranked) - 2
    # The threshold would vary between samples. Woodruff's (1952) interval estimates by how much.
    numbers = patient_numbers(patients[present], positives)
    variance = variance_of_mean(called[present] - found, numbers)
    least, most = wilson(wanted, effective_films(found, variance, numbers))
    limits = ranked[[floor(least * (positives + 1)), ceil(most * (positives + 1))]]
    best, worst = (float((scores[~present] < limit).mean()) for limit in limits)
    low, high = point.specificity.low or 0.0, point.specificity.high or 1.0
    below, above = hypot(value - low, value - worst), hypot(high - value, best - value)
    through_threshold = (best - worst) / (most - least) * (called - found) / present.mean()
    return Matched(
        threshold=point.at,
        sensitivity=found,
        specificity=Estimate(value, max(0.0, value - below), min(1.0, value + above), point.specificity.n),
        is_close=found - wanted < MOST_OVERSHOOT + 1 / positives,
        reach=(below, above),
        influence=np.where(present, through_threshold, (~called - value) / (~present).mean()),
    )


def matched_gain(first: Matched | None, second: Matched | None, patients: ArrayLike) -> Estimate:
    """Return the first model's specificity minus the second's, with Newcombe's (1998) combined interval.

    The difference is undefined unless both models are close to the requested sensitivity, because the
    comparison would otherwise be unfair.
    """
    if not (first and second and first.is_close and second.is_close):
        return Estimate()
    numbers = patient_numbers(patients, len(first.influence))
    one, other = (np.bincount(numbers, weights=each.influence) for each in (first, second))
    scale = sqrt(float(one @ one) * float(other @ other))
    correlation = float(one @ other) / scale if scale > 1e-12 else 0.0

    def combined(a: float, b: float) -> float:
        return sqrt(max(0.0, a * a + b * b - 2 * correlation * a * b))

    gain = (first.specificity.value or 0.0) - (second.specificity.value or 0.0)
    below, above = map(combined, first.reach, second.reach[::-1])
    return Estimate(gain, max(-1.0, gain - below), min(1.0, gain + above), first.specificity.n)
