"""Finds a threshold for a requested sensitivity or specificity, and adjusts probabilities to a prevalence."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

FEWEST_FILMS = 20
_FURTHEST_SHIFT = 12.0


def films_needed(wanted: float) -> int:
    """Return how many images are needed to set a threshold for this sensitivity or specificity.

    The count is of positive images for sensitivity, and of negative images for specificity. With fewer, even
    a threshold at the most extreme score would be expected to miss the target.
    """
    return max(FEWEST_FILMS, ceil(round(wanted / (1 - wanted), 6)))


def threshold_for(
    metric: str, wanted: float, present: NDArray[np.bool_], scores: NDArray[np.float64]
) -> float:
    """Return the threshold that is expected to give the requested sensitivity or specificity on new images.

    It uses the Weibull quantile, because a new score falls below the k-th lowest of n scores with probability
    k / (n + 1).
    """
    among, share_below = (
        (scores[present], 1 - wanted) if metric == "sensitivity" else (scores[~present], wanted)
    )
    return float(np.quantile(among, share_below, method="weibull"))


def shifted(scores: NDArray[np.float64], shift: float) -> NDArray[np.float64]:
    """Return the probabilities with `shift` added to their log odds."""
    raised = scores * np.exp(shift)
    return raised / (raised + 1 - scores)


def shift_for(prevalence: float, present: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """Return the log-odds shift that makes the mean probability equal to `prevalence`.

    The images are weighted to represent a population with that prevalence.
    """
    weights = np.where(present, prevalence / present.sum(), (1 - prevalence) / (~present).sum())
    low, high = -_FURTHEST_SHIFT, _FURTHEST_SHIFT
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if weights @ shifted(scores, middle) < prevalence else (low, middle)
    return low
