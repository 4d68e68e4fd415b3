"""Differences between two raters on the same images, with intervals that allow for repeat patients."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from classifier.stats.agreement import kappa_gain
from classifier.stats.curves import auc_and_influence
from classifier.stats.intervals import Estimate, Z, difference, patient_numbers, variance_of_mean

FEWEST_IMAGES = 10


@dataclass(frozen=True)
class Differences:
    """Each statistic of the first rater minus that of the second."""

    sensitivity: Estimate
    specificity: Estimate
    kappa: Estimate
    auc: Estimate

    @property
    def can_be_judged(self) -> bool:
        """Return whether there are enough images, with and without the finding, to trust the intervals."""
        return min(self.sensitivity.n, self.specificity.n) >= FEWEST_IMAGES


def share_gain(first: ArrayLike, second: ArrayLike, patients: ArrayLike) -> Estimate:
    """Return the difference between two paired proportions, with its 95% interval.

    Agresti and Min's adjustment adds half an image to each cell, so that the interval is not too narrow when
    there are few disagreements.
    """
    gains = np.asarray(first, float) - np.asarray(second, float)
    if not (films := len(gains)):
        return Estimate()
    spread = variance_of_mean(gains - gains.mean(), patient_numbers(patients, films)) * films**2
    centre, half = float(gains.sum()) / (films + 2), Z * sqrt(spread + 1) / (films + 2)
    return difference(float(gains.mean()), centre - half, centre + half, films)


def auc_gain(present: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike) -> Estimate:
    present = np.asarray(present, bool)
    if present.all() or not present.any():
        return Estimate(n=len(present))
    (one, on_one), (other, on_other) = (auc_and_influence(present, scores) for scores in (first, second))
    half = Z * sqrt(variance_of_mean(on_one - on_other, patient_numbers(patients, len(present))))
    return difference(one - other, one - other - half, one - other + half, len(present))


def differences(
    present: ArrayLike,
    calls: tuple[ArrayLike, ArrayLike],
    patients: ArrayLike,
    scores: tuple[ArrayLike, ...] = (),
) -> Differences:
    """Compare two raters on the same images. The AUC difference is undefined unless `scores` is given."""
    present, patients = np.asarray(present, bool), np.asarray(patients, np.int64)
    first, second = (np.asarray(each, bool) for each in calls)
    return Differences(
        sensitivity=share_gain(first[present], second[present], patients[present]),
        specificity=share_gain(~first[~present], ~second[~present], patients[~present]),
        kappa=kappa_gain(present, second, first, patients),
        auc=auc_gain(present, scores[0], scores[1], patients) if scores else Estimate(),
    )
