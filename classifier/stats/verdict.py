"""Whether one model is better than another on the same films."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from classifier.labels import LABELS, label_of
from classifier.stats.agreement import kappa_gain
from classifier.stats.intervals import Estimate, Z, patient_numbers, variance_of_mean

Verdict = Literal["Better", "No clear difference", "Worse"]


@dataclass(frozen=True)
class Judgement:
    kappa_gain: Estimate
    brier_gain: Estimate
    """How much lower the squared error of the probabilities is. It shows harm on far fewer films."""

    @property
    def verdict(self) -> Verdict:
        """Better only by kappa; worse by either."""
        if self.kappa_gain.low is not None and self.kappa_gain.low > 0:
            return "Better"
        if any(gain.high is not None and gain.high < 0 for gain in (self.kappa_gain, self.brier_gain)):
            return "Worse"
        return "No clear difference"


def judge(
    confirmed: ArrayLike,
    before: ArrayLike,
    after: ArrayLike,
    patients: ArrayLike,
    labels: Sequence[ArrayLike] = (),
) -> Judgement:
    """`before` and `after` are each film's probabilities, and `labels` any that were stored with them."""
    confirmed = np.asarray(confirmed, np.intp)
    numbers = patient_numbers(patients, len(confirmed))
    if numbers.max(initial=0) < 1:  # one patient says nothing of the next
        return Judgement(Estimate(n=len(confirmed)), Estimate(n=len(confirmed)))
    old, new = np.asarray(before, float), np.asarray(after, float)
    truth = np.eye(old.shape[1])[confirmed]
    gains = np.square(old - truth).sum(axis=1) - np.square(new - truth).sum(axis=1)
    old_labels, new_labels = labels or (
        [LABELS.index(label_of(film)) for film in side] for side in (old, new)
    )
    gain = float(gains.mean())
    half = Z * sqrt(variance_of_mean(gains - gain, numbers))
    return Judgement(
        kappa_gain(confirmed, old_labels, new_labels, numbers),
        Estimate(gain, gain - half, gain + half, len(gains)),
    )
