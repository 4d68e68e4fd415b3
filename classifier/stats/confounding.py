"""Tests for confounding: whether something other than the lungs, such as the device, predicts the label."""

from dataclasses import dataclass
from math import erfc, exp, lgamma, log, sqrt

import numpy as np
from numpy.typing import ArrayLike

WORRYING_STRENGTH = 0.3
SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Association:
    strength: float
    """Cramér's V with Bergsma's correction: 0 if unrelated, and 1 if one variable determines the other."""
    p_value: float
    patients: int

    @property
    def is_worrying(self) -> bool:
        return self.strength >= WORRYING_STRENGTH and self.p_value < SIGNIFICANCE


def association(groups: ArrayLike, confirmed: ArrayLike, patients: ArrayLike) -> Association:
    """Measure the association between a grouping, such as the device, and the confirmed label.

    Only each patient's first image is counted, because repeat images are not independent evidence.
    """
    first = np.unique(np.asarray(patients), return_index=True)[1]
    group_names, group = np.unique(np.asarray(groups)[first], return_inverse=True)
    label_names, label = np.unique(np.asarray(confirmed)[first], return_inverse=True)
    n, rows, columns = len(first), len(group_names), len(label_names)
    if min(rows, columns) < 2 or max(rows, columns) == n:
        return Association(0.0, 1.0, n)
    seen = np.bincount(group * columns + label, minlength=rows * columns).reshape(rows, columns)
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / n
    chi_square = float((np.square(seen - expected) / expected).sum())
    freedom = (rows - 1) * (columns - 1)
    effect = max(0.0, chi_square / n - freedom / (n - 1))
    largest = min(size - 1 - (size - 1) ** 2 / (n - 1) for size in (rows, columns))
    return Association(min(1.0, sqrt(effect / largest)), chi_square_tail(chi_square, freedom), n)


def chi_square_tail(value: float, freedom: int) -> float:
    """Return the upper tail probability of the chi-squared distribution.

    It is computed from a finite series, because depending on SciPy would add 150 MB to an installation.
    """
    if (half := value / 2) <= 0:
        return 1.0
    powers = np.arange(freedom / 2 - 1, -0.5, -1)
    return freedom % 2 * erfc(sqrt(half)) + sum(
        exp(each * log(half) - half - lgamma(each + 1)) for each in powers
    )
