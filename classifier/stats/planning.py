"""A validation's pass criteria: how many images each one needs, and whether it has been met."""

from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist
from typing import Literal

import numpy as np

from classifier.stats.intervals import Estimate, Z

METRICS = {"sensitivity": "sensitivity", "specificity": "specificity", "auc": "AUC"}
POWER = 0.8
# The assumed correlation between a model's errors on two images of the same patient.
LIKENESS = 0.5
_NORMAL = NormalDist()

Outcome = Literal["met", "not met", "inconclusive"]


@dataclass(frozen=True)
class Criterion:
    """A requirement that the lower bound of a metric's 95% interval exceeds `above`.

    `expected` is the true value that is assumed when planning the sample size.
    """

    metric: str
    above: float
    expected: float
    target: str = ""
    """The code of the finding that it applies to.

    If empty, it applies to each of the validation's findings.
    """
    prevalence: float | None = None
    """The expected prevalence of that finding, if it differs from the validation's overall prevalence."""

    def __str__(self) -> str:
        bound = f"{self.above:g}" if self.metric == "auc" else f"{100 * self.above:g}%"
        return f"The lower bound of {METRICS[self.metric]} is above {bound}"

    def outcome(self, found: Estimate) -> Outcome:
        if found.low is not None and found.low > self.above:
            return "met"
        return "not met" if found.high is not None and found.high < self.above else "inconclusive"

    def films_needed(self, prevalence: float, films_a_patient: float = 1) -> int:
        """Return how many images are needed to meet this criterion with probability `POWER`.

        `films_a_patient` is the number of images per patient, averaged over images: the sum of the squared
        counts divided by the sum of the counts.
        """
        spreads = (sqrt(share * (1 - share)) for share in (self.above, self.expected))
        reach = sum(z * spread for z, spread in zip((Z, _NORMAL.inv_cdf(POWER)), spreads, strict=True))
        independent = (reach / (self.expected - self.above)) ** 2
        if films_a_patient > 1:
            independent += Z**2  # This roughly allows for the interval's use of Student's t.
        return ceil(independent * (1 + (films_a_patient - 1) * LIKENESS) / self._worth_of_a_film(prevalence))

    def _worth_of_a_film(self, prevalence: float) -> float:
        if self.metric != "auc":
            return prevalence if self.metric == "sensitivity" else 1 - prevalence
        # This is DeLong's variance for normally distributed scores with equal variance in both classes.
        apart = sqrt(2) * _NORMAL.inv_cdf(self.expected)
        placed = [_NORMAL.cdf(_NORMAL.inv_cdf(at) + apart) for at in (np.arange(2000) + 0.5) / 2000]
        return self.expected * (1 - self.expected) * prevalence * (1 - prevalence) / float(np.var(placed))
