"""Whether one model is better than another on the same images."""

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
    """How much lower the squared error of the probabilities is. It shows harm on far fewer images."""

    @property
    def has_worse_probabilities(self) -> bool:
        return self.brier_gain.high is not None and self.brier_gain.high < 0

    @property
    def verdict(self) -> Verdict:
        """Go by kappa. Worse probabilities also decide against a model, unless its kappa is the higher."""
        gain = self.kappa_gain
        if gain.low is not None and gain.low > 0:
            return "Better"
        if gain.high is not None and gain.high < 0:
            return "Worse"
        is_ahead = gain.value is not None and gain.value > 0
        return "Worse" if self.has_worse_probabilities and not is_ahead else "No clear difference"


def judge(
    confirmed: ArrayLike,
    before: ArrayLike | None,
    after: ArrayLike | None,
    patients: ArrayLike,
    labels: Sequence[ArrayLike] = (),
) -> Judgement:
    """Judge a new model against an old one, from each image's probabilities and any stored `labels`.

    Pass None for scores that are not calibrated probabilities, to which the Brier score does not apply.
    """
    confirmed = np.asarray(confirmed, np.intp)
    numbers, undefined = patient_numbers(patients, len(confirmed)), Estimate(n=len(confirmed))
    if numbers.max(initial=0) < 1:  # One patient gives no measure of the variation between patients.
        return Judgement(undefined, undefined)
    given = [np.asarray(each, float) for each in (before, after) if each is not None]
    old_labels, new_labels = labels or ([LABELS.index(label_of(row)) for row in side] for side in given)
    by_labels = kappa_gain(confirmed, old_labels, new_labels, numbers)
    if len(given) < 2:
        return Judgement(by_labels, undefined)
    old, new = (np.square(each - np.eye(each.shape[1])[confirmed]).sum(axis=1) for each in given)
    gain = float((old - new).mean())
    half = Z * sqrt(variance_of_mean(old - new - gain, numbers))
    return Judgement(by_labels, Estimate(gain, gain - half, gain + half, len(confirmed)))
