"""95% confidence intervals that allow for several images of the same patient.

Each is a Wilson interval for an effective sample size, which is the number of independent images that would
give the variance observed between patients.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A statistic with its 95% interval and its number of images. An undefined value is None, never 0."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


def difference(value: float, low: float, high: float, n: int, largest: float = 1) -> Estimate:
    """Return a difference whose interval contains it, and lies between `-largest` and `largest`.

    With very few images, an approximate interval can break either rule.
    """
    return Estimate(value, max(-largest, min(low, value)), min(largest, max(high, value)), n)


def patient_numbers(patients: ArrayLike | None, films: int) -> NDArray[np.intp]:
    """Return each image's patient as a number from 0.

    Without `patients`, each image is a separate patient.
    """
    if patients is None:
        return np.arange(films)
    patients = np.asarray(patients)
    if patients.dtype.kind == "i" and 0 <= patients.min(initial=0) <= patients.max(initial=0) < 8 * films:
        # Small non-negative integers can be renumbered without sorting.
        return (np.bincount(patients) > 0).cumsum()[patients] - 1
    return np.unique(patients, return_inverse=True)[1]


def variance_of_mean(influence: NDArray[np.float64], patients: NDArray[np.intp]) -> float:
    """Return a statistic's sandwich variance, clustered by patient, from each image's influence on it."""
    totals = np.bincount(patients, weights=influence)
    if len(totals) < 2:
        return 0.0
    return float(np.square(totals).sum()) / len(influence) ** 2 * len(totals) / (len(totals) - 1)


def effective_films(share: float, variance: float, patients: NDArray[np.intp]) -> float:
    films = len(patients)
    if variance < 1e-15 or share in (0, 1):
        # The variance cannot be estimated, so assume that all of a patient's images have the same outcome.
        return films**2 / float(np.square(np.bincount(patients)).sum())
    counts = np.bincount(patients).astype(float)
    if len(counts) == films:
        # With one image per patient, this gives the standard Wilson interval.
        return min(films, share * (1 - share) / variance * films / (films - 1))
    # A variance that depends on a few patients with many images is itself uncertain, so Student's t replaces
    # Z, as in Korn and Graubard (1998).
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
