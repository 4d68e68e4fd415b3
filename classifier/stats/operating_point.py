"""Solving for a threshold, and for the shift that gives probabilities a site's prevalence."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

FEWEST_FILMS = 20
_FURTHEST_SHIFT = 12.0


def films_needed(wanted: float) -> int:
    """Of the class that the figure is of. With fewer, even the most extreme film would fall short."""
    return max(FEWEST_FILMS, ceil(round(wanted / (1 - wanted), 6)))


def threshold_for(
    metric: str, wanted: float, present: NDArray[np.bool_], scores: NDArray[np.float64]
) -> float:
    """A new film falls below the k-th of n with chance k / (n + 1), so this is right for unseen films."""
    among, share_below = (
        (scores[present], 1 - wanted) if metric == "sensitivity" else (scores[~present], wanted)
    )
    return float(np.quantile(among, share_below, method="weibull"))


def shifted(scores: NDArray[np.float64], shift: float) -> NDArray[np.float64]:
    """With their log odds raised by `shift`."""
    raised = scores * np.exp(shift)
    return raised / (raised + 1 - scores)


def shift_for(prevalence: float, present: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """The one at which, in a population with this prevalence, the mean probability is the prevalence."""
    weights = np.where(present, prevalence / present.sum(), (1 - prevalence) / (~present).sum())
    low, high = -_FURTHEST_SHIFT, _FURTHEST_SHIFT
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if weights @ shifted(scores, middle) < prevalence else (low, middle)
    return low
