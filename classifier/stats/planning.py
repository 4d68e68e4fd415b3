"""Pass criteria: how many films each needs, and whether it is met."""

from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist
from typing import Literal

import numpy as np

from classifier.stats.intervals import Estimate, Z

METRICS = {"sensitivity": "sensitivity", "specificity": "specificity", "auc": "AUC"}
POWER = 0.8
# How alike a model's errors are taken to be on two films of one patient, as a correlation.
LIKENESS = 0.5
_NORMAL = NormalDist()

Outcome = Literal["met", "not met", "inconclusive"]


@dataclass(frozen=True)
class Criterion:
    """The lower bound of the metric's 95% interval is to be above `above`, if it truly is `expected`."""

    metric: str
    above: float
    expected: float
    target: str = ""
    """The code of the finding that it is for. Without one, it is for each of the validation's findings."""
    prevalence: float | None = None
    """How common that finding is expected to be, where that is not the validation's own figure."""

    def __str__(self) -> str:
        bound = f"{self.above:g}" if self.metric == "auc" else f"{100 * self.above:g}%"
        return f"The lower bound of {METRICS[self.metric]} is above {bound}"

    def outcome(self, found: Estimate) -> Outcome:
        if found.low is not None and found.low > self.above:
            return "met"
        return "not met" if found.high is not None and found.high < self.above else "inconclusive"

    def films_needed(self, prevalence: float, films_a_patient: float = 1) -> int:
        """For `POWER`. `films_a_patient` is the mean over films: the sum of squared counts over their sum."""
        spreads = (sqrt(share * (1 - share)) for share in (self.above, self.expected))
        reach = sum(z * spread for z, spread in zip((Z, _NORMAL.inv_cdf(POWER)), spreads, strict=True))
        independent = (reach / (self.expected - self.above)) ** 2
        if films_a_patient > 1:
            independent += Z**2  # about what the interval's Student's t costs
        return ceil(independent * (1 + (films_a_patient - 1) * LIKENESS) / self._worth_of_a_film(prevalence))

    def _worth_of_a_film(self, prevalence: float) -> float:
        if self.metric != "auc":
            return prevalence if self.metric == "sensitivity" else 1 - prevalence
        # DeLong's variance, where scores are normal with one spread in both classes.
        apart = sqrt(2) * _NORMAL.inv_cdf(self.expected)
        placed = [_NORMAL.cdf(_NORMAL.inv_cdf(at) + apart) for at in (np.arange(2000) + 0.5) / 2000]
        return self.expected * (1 - self.expected) * prevalence * (1 - prevalence) / float(np.var(placed))
