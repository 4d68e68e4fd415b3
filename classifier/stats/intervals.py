"""95% intervals that allow for several films of one patient.

Each is a Wilson interval on an effective number of films, which is the number of independent films
that would give the variance seen between patients.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure, its interval and the films behind it. An undefined figure is None, never 0."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


def patient_numbers(patients: ArrayLike | None, films: int) -> NDArray[np.intp]:
    """Numbers the patients from 0. Without patients, each film is its own."""
    if patients is None:
        return np.arange(films)
    patients = np.asarray(patients)
    if patients.dtype.kind == "i" and 0 <= patients.min(initial=0) <= patients.max(initial=0) < 8 * films:
        return (np.bincount(patients) > 0).cumsum()[patients] - 1  # Numbered already, and this needs no sort.
    return np.unique(patients, return_inverse=True)[1]


def variance_of_mean(influence: NDArray[np.float64], patients: NDArray[np.intp]) -> float:
    """The sandwich variance of a statistic, from each film's influence on it."""
    totals = np.bincount(patients, weights=influence)
    if len(totals) < 2:
        return 0.0
    return float(np.square(totals).sum()) / len(influence) ** 2 * len(totals) / (len(totals) - 1)


def effective_films(share: float, variance: float, patients: NDArray[np.intp]) -> float:
    films = len(patients)
    if variance < 1e-15 or share in (0, 1):
        # With no spread to learn from, assume that a patient's films all go the same way.
        return films**2 / float(np.square(np.bincount(patients)).sum())
    counts = np.bincount(patients).astype(float)
    if len(counts) == films:
        return min(films, share * (1 - share) / variance * films / (films - 1))  # the textbook interval
    # A variance that rests on a few large patients is itself unsure, so Student's t takes the place of Z,
    # as in Korn and Graubard (1998).
    freedom = max(1.0, float(np.square(counts).sum() ** 2 / (counts**4).sum()) - 1)
    t = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
    return min(films, share * (1 - share) / variance) * (Z / t) ** 2


def wilson(share: float, films: float) -> tuple[float, float]:
    pull = Z**2 / films
    centre = (share + pull / 2) / (1 + pull)
    half = Z * sqrt(share * (1 - share) / films + pull / films / 4) / (1 + pull)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def proportion(hits: ArrayLike, patients: ArrayLike | None = None, weights: ArrayLike = 1.0) -> Estimate:
    outcomes = np.asarray(hits, dtype=float)
    if not len(outcomes):
        return Estimate()
    numbers = patient_numbers(patients, len(outcomes))
    relative = np.asarray(weights, float) / np.mean(np.asarray(weights, float))
    share = 1.0 if outcomes.all() else float((relative * outcomes).mean())
    films = effective_films(share, variance_of_mean(relative * (outcomes - share), numbers), numbers)
    return Estimate(share, *wilson(share, films), n=len(outcomes))
