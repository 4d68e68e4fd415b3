"""Detects a change point in a sequence of images, either in their features or in how often a flag is set.

The significance level is very strict because every device is tested again after every few images, all year.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp, lgamma

import numpy as np
from numpy.typing import NDArray

from classifier.stats.confounding import chi_square_tail

FEWEST_FILMS = 20
NORMAL_FILMS, RECENT_FILMS = 300, 200
SIGNIFICANCE = 1e-8
MOST_AXES = 48
# Smaller changes are ignored, however significant they are. The first limit is the distance between the mean
# features in standard deviations, and the second is the difference between two proportions.
LEAST_DISTANCE, LEAST_DIFFERENCE = 1.5, 0.2


@dataclass(frozen=True)
class Shift:
    name: str
    before: float
    after: float


@dataclass(frozen=True)
class Drift:
    start: int
    """The index of the first image after the change."""
    looks_different: bool
    shifts: list[Shift]


def find_drift(
    summaries: NDArray[np.floating], flags: Mapping[str, NDArray[np.floating]], at: int | None = None
) -> Drift | None:
    """Return the most significant change in a sequence of images, or None if there is none.

    The images must be in time order, with NaN for missing values. If `at` is given, only a change at that
    index is tested.
    """
    starts = np.arange(1, len(summaries)) if at is None else np.array([at])
    look, in_shares = (
        _change_of_look(summaries, starts),
        [_change_of_share(each, starts) for each in flags.values()],
    )
    chance, start = min([look, *in_shares])
    if chance > SIGNIFICANCE:
        return None
    shifts = [
        Shift(name, float(np.nanmean(each[:start])), float(np.nanmean(each[start:])))
        for name, each in flags.items()
        # Once a change is established, a looser significance level picks the flags that changed with it.
        if _change_of_share(each, np.array([start]))[0] < 1e-3
    ]
    return Drift(start, look[0] <= SIGNIFICANCE, shifts)


def _splits(known: NDArray[np.bool_], starts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the change points with enough known values on both sides, and the count before each."""
    before = known.cumsum()[starts - 1]
    enough = (before >= FEWEST_FILMS) & (known.sum() - before >= FEWEST_FILMS)
    return starts[enough], before[enough]


def _change_of_look(summaries: NDArray[np.floating], starts: NDArray[np.intp]) -> tuple[float, int]:
    """Return the p-value and index of the most likely change in the images' features.

    This is Hotelling's test on the principal components of the square roots of the feature summaries.
    """
    known = ~np.isnan(summaries[:, 0])
    starts, before = _splits(known, starts)
    if not len(starts):
        return 1.0, 0
    points, films = np.sqrt(np.maximum(summaries[known], 0), dtype=np.float64), int(known.sum())
    points -= points.mean(axis=0)
    spreads, places = np.linalg.eigh(points @ points.T)
    axes = min(MOST_AXES, films // 4, int((spreads > 1e-9).sum()))
    if not axes:
        return 1.0, 0
    # Clip to three standard deviations, so that a few outliers are not mistaken for a change.
    places = np.clip(places[:, -axes:], -3 / films**0.5, 3 / films**0.5)
    places = np.linalg.qr(places - places.mean(axis=0))[0]
    balance = before * (films - before) / films
    explained = np.minimum(np.square(places.cumsum(axis=0)[before - 1]).sum(axis=1) / balance, 1 - 1e-12)
    best = int(explained.argmax())
    squared_distance = ((films - 2) * explained[best] / (1 - explained[best]) - axes) / balance[best]
    chi_square = -(films - 2 - axes / 2) * float(np.log1p(-explained[best]))  # Bartlett's approximation
    return chi_square_tail(chi_square, axes) if squared_distance >= LEAST_DISTANCE**2 else 1.0, int(
        starts[best]
    )


def _change_of_share(flags: NDArray[np.floating], starts: NDArray[np.intp]) -> tuple[float, int]:
    known = ~np.isnan(flags)
    starts, before = _splits(known, starts)
    if not len(starts):
        return 1.0, 0
    films, hits, early = int(known.sum()), int(np.nansum(flags)), flags[known].cumsum()[before - 1]
    differences = np.abs((hits - early) / (films - before) - early / before)
    best = int((differences * np.sqrt(before * (films - before))).argmax())
    if differences[best] < LEAST_DIFFERENCE:
        return 1.0, 0
    return chance_of_split(int(early[best]), int(before[best]), hits, films), int(starts[best])


def chance_of_split(early_hits: int, early: int, hits: int, films: int) -> float:
    """Return the one-sided p-value of Fisher's exact test, in the direction of the observed difference."""

    def log_ways(among: int, chosen: int) -> float:
        return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)

    fewest, most = max(0, hits - (films - early)), min(hits, early)
    tail = range(fewest, early_hits + 1) if early_hits * films < hits * early else range(early_hits, most + 1)
    return sum(
        exp(log_ways(early, k) + log_ways(films - early, hits - k) - log_ways(films, hits)) for k in tail
    )
