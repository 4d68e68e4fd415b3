"""Decides whether one model is better than another on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.labels import LABELS, label_of
from classifier.stats.agreement import kappa_gain
from classifier.stats.intervals import Estimate, Z, patient_numbers, variance_of_mean
from classifier.stats.operating_point import shift_for

Verdict = Literal["Better", "No clear difference", "Worse"]


@dataclass(frozen=True)
class Judgement:
    kappa_gain: Estimate
    brier_gain: Estimate
    """The reduction in Brier score. It can show that a model is worse with far fewer images than kappa."""

    @property
    def has_worse_probabilities(self) -> bool:
        return self.brier_gain.high is not None and self.brier_gain.high < 0

    @property
    def verdict(self) -> Verdict:
        """Return the verdict, which follows the change in kappa if that is statistically clear.

        Otherwise, a clearly worse Brier score makes the verdict "Worse", unless the new model's kappa is
        higher.
        """
        gain = self.kappa_gain
        if gain.low is not None and gain.low > 0:
            return "Better"
        if gain.high is not None and gain.high < 0:
            return "Worse"
        is_ahead = gain.value is not None and gain.value > 0
        return "Worse" if self.has_worse_probabilities and not is_ahead else "No clear difference"


def _squared_errors(probabilities: NDArray[np.float64], confirmed: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return each image's Brier score, after adjusting the odds of pneumonia to these images' prevalence.

    Without the adjustment, a model would be judged on whether it was calibrated for this particular case mix.
    """
    present = confirmed > 0
    if 0 < present.mean() < 1:
        shift = shift_for(present.mean(), present, 1 - probabilities[:, 0])
        probabilities = probabilities * np.exp(shift * (np.arange(probabilities.shape[1]) > 0))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return np.square(probabilities - np.eye(probabilities.shape[1])[confirmed]).sum(axis=1)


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
    old, new = (_squared_errors(each, confirmed) for each in given)
    gain = float((old - new).mean())
    half = Z * sqrt(variance_of_mean(old - new - gain, numbers))
    return Judgement(by_labels, Estimate(gain, gain - half, gain + half, len(confirmed)))
