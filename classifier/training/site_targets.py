"""The loss function for adapting a model to a site.

The head answers two questions: is there pneumonia, and if so, is it COVID-19? Each question is trained on the
site's labels in proportion to how many positive and negative examples the site has. Where examples are
lacking, the parent model's output is the target, so that the model does not forget a class that the site
lacks. There is one exception: a false COVID-19 result on a confirmed other pneumonia is always corrected, but
only to just below the threshold.

A label from a radiology report answers only the first question, and may be wrong.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from classifier.network.vgg import Floats
from classifier.training.sufficiency import FEWEST_FILMS

ENOUGH_TO_TEACH = 25
BALANCE = 0.5
MENDED = 0.9
"""The target for a false COVID-19 result, as a fraction of the COVID-19 threshold.

Lower misses real cases.
"""
DOUBT_KEPT = 0.3
"""If a site has no other pneumonia, normal images keep this fraction of the parent's probability of it."""
REPORT_ERROR_RATE = 0.05
"""The share of report labels that the loss expects to be wrong."""
Shares = NDArray[np.float64]


def _two_answers(probabilities: Shares) -> tuple[Shares, Shares]:
    abnormal = probabilities[:, 1:].sum(axis=1)
    return abnormal, probabilities[:, 2] / np.maximum(abnormal, 1e-30)


def _enough(films: NDArray[np.bool_]) -> float:
    return min(1, int(films.sum()) / ENOUGH_TO_TEACH)


def _class_weights(yes: NDArray[np.bool_], no: NDArray[np.bool_]) -> tuple[float, float]:
    """Return weights that half-balance the two classes, so that the model does not forget a rare class."""
    share = float(yes.sum() + ENOUGH_TO_TEACH) / float(yes.sum() + no.sum() + 2 * ENOUGH_TO_TEACH)
    return (2 * share) ** -BALANCE, (2 - 2 * share) ** -BALANCE


def _taught(yes: NDArray[np.bool_], no: NDArray[np.bool_], parent: Shares) -> tuple[Shares, Shares]:
    """Return each image's target and weight for one question."""
    has_yes, has_no = _enough(yes), _enough(no)
    target = np.select([yes, no], [1 - (1 - has_no) * (1 - parent), (1 - has_yes) * parent], parent)
    return target, np.select([yes, no], _class_weights(yes, no), 1 - min(has_yes, has_no))


@dataclass(frozen=True, eq=False)
class Targets:
    abnormal: Shares
    abnormal_weight: Shares
    covid: Shares
    covid_weight: Shares
    error_rate: Shares
    """The chance that the label for the first question is wrong."""

    @classmethod
    def of(
        cls,
        labels: NDArray[np.intp],
        parent: Shares,
        covid19_margin: float,
        reported: NDArray[np.bool_] | bool = False,
    ) -> "Targets":
        """Return the training targets for these labels.

        Labels marked `reported` say only normal or pneumonia.
        """
        reported = np.broadcast_to(reported, labels.shape)
        is_other, is_covid = (labels == 1) & ~reported, (labels == 2) & ~reported
        abnormal, covid = _two_answers(parent)
        target, weight = _taught(labels > 0, labels == 0, abnormal)
        # If the site has few images of other pneumonia, training on normal images would otherwise suppress
        # that class entirely.
        target = np.maximum(target, DOUBT_KEPT * (1 - _enough(is_other)) * parent[:, 1])
        named_above = covid19_margin / (1 + covid19_margin)
        covid = np.where(is_other, np.minimum(covid, MENDED * named_above), covid)
        covid, covid_weight = _taught(is_covid, is_other, covid)
        # Only confirmed labels say whether it is COVID-19, so increase their weight to stop report labels
        # from diluting them.
        boost = 1 + reported.sum() / max(FEWEST_FILMS, (~reported).sum())
        covid_weight = np.where(reported, covid_weight, boost * covid_weight)
        return cls(target, weight, covid, covid_weight, np.where(reported, REPORT_ERROR_RATE, 0.0))

    def only(self, rows: NDArray[np.bool_]) -> "Targets":
        return Targets(*(getattr(self, field.name)[rows] for field in fields(self)))

    def _as_labelled(self, abnormal: Shares) -> Shares:
        """Return the probability that an image is labelled abnormal, given the probability that it is.

        Fitting this to the labels limits the influence of a wrong label, and keeps the probabilities
        calibrated.
        """
        return self.error_rate + (1 - 2 * self.error_rate) * abnormal

    def loss(self, probabilities: Shares) -> float:
        def cross_entropy(target: Shares, answer: Shares) -> Shares:
            answer = answer.clip(1e-7, 1 - 1e-7)
            return -target * np.log(answer) - (1 - target) * np.log(1 - answer)

        abnormal, covid = _two_answers(probabilities)
        first = self.abnormal_weight * cross_entropy(self.abnormal, self._as_labelled(abnormal))
        return float(np.mean(first + self.covid_weight * cross_entropy(self.covid, covid)))

    def gradient(self, probabilities: Shares) -> Floats:
        """Return the gradient of `loss` with respect to the calibrated logits."""
        abnormal, covid = _two_answers(probabilities)
        labelled = self._as_labelled(abnormal)
        damping = np.divide(
            (1 - 2 * self.error_rate) * abnormal * (1 - abnormal),
            labelled * (1 - labelled),
            out=np.ones_like(abnormal),
            where=self.error_rate > 0,
        )
        first = self.abnormal_weight * damping * (labelled - self.abnormal)
        second = self.covid_weight * (covid - self.covid)
        by_logit = np.column_stack([-first, first * (1 - covid) - second, first * covid + second])
        return (by_logit / len(covid)).astype(np.float32)
