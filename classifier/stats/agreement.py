"""Computes confusion matrices and Cohen's kappa from arrays of class indices."""

from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.labels import LABELS
from classifier.stats.intervals import (
    Estimate,
    Z,
    difference,
    effective_films,
    patient_numbers,
    variance_of_mean,
    wilson,
)


def confusion_matrix(
    confirmed: ArrayLike, predicted: ArrayLike, classes: int = len(LABELS)
) -> NDArray[np.intp]:
    """Return the confusion matrix, with confirmed classes as rows and predicted classes as columns."""
    cells = np.asarray(confirmed, dtype=np.intp) * classes + np.asarray(predicted, dtype=np.intp)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


class _Kappa:
    def __init__(self, first: ArrayLike, second: ArrayLike) -> None:
        self.first = np.asarray(first, dtype=np.intp)
        self.second = np.asarray(second, dtype=np.intp)
        self.films = len(self.first)
        classes = int(max(self.first.max(initial=0), self.second.max(initial=0))) + 1
        matrix = confusion_matrix(self.first, self.second, classes)
        self.defined = bool(matrix.diagonal().max() < self.films)
        if self.defined:
            self.rows = matrix.sum(axis=1) / self.films
            self.columns = matrix.sum(axis=0) / self.films
            self.observed = float(matrix.trace() / self.films)
            self.chance = float(self.rows @ self.columns)

    def beyond_chance(self, agreement: float) -> float:
        return max(-1.0, (agreement - self.chance) / (1 - self.chance))

    @property
    def value(self) -> float:
        return self.beyond_chance(self.observed)

    def influence(self) -> NDArray[np.float64]:
        on_chance = self.columns[self.first] + self.rows[self.second] - 2 * self.chance
        on_observed = (self.first == self.second) - self.observed
        return (on_observed - (1 - self.value) * on_chance) / (1 - self.chance)


def kappa(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """Return Cohen's kappa between two raters, with its 95% interval.

    It is undefined if there are no images, or if both raters give every image the same class.
    """
    fit = _Kappa(first, second)
    if not fit.defined:
        return Estimate(n=fit.films)
    numbers = patient_numbers(patients, fit.films)
    # Compute the interval for raw agreement and then convert it to kappa, so that it is not of zero width
    # when the raters always agree.
    variance = variance_of_mean(fit.influence(), numbers) * (1 - fit.chance) ** 2
    low, high = wilson(fit.observed, effective_films(fit.observed, variance, numbers))
    return Estimate(fit.value, fit.beyond_chance(low), fit.beyond_chance(high), fit.films)


def kappa_gain(
    confirmed: ArrayLike, before: ArrayLike, after: ArrayLike, patients: ArrayLike | None = None
) -> Estimate:
    """Return the kappa of `after` minus that of `before`, with a paired interval for the same images."""
    old, new = _Kappa(confirmed, before), _Kappa(confirmed, after)
    if not (old.defined and new.defined):
        return Estimate(n=old.films)
    gain = new.value - old.value
    half = Z * sqrt(variance_of_mean(new.influence() - old.influence(), patient_numbers(patients, old.films)))
    return difference(gain, gain - half, gain + half, old.films, largest=2)
