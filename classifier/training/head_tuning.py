"""Gradient descent on the dense head, in NumPy, so that a CPU worker can train without TensorFlow.

The head answers two questions: are the lungs abnormal, and if so is it COVID-19? A site teaches each only as
far as it has films on both sides of it. For the rest, the parent's answer is the target, so that a class that
the site lacks is not trained away.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import count

import numpy as np
from numpy.typing import NDArray

from classifier.network.head import HIDDEN_LAYERS, OUTPUT_LAYER, Calibration
from classifier.network.vgg import Floats, Weights

LAYERS = (*HIDDEN_LAYERS, OUTPUT_LAYER)
RATE = 0.01
"""Adam's step, as a share of the size of a layer's weights."""
ANCHOR = 0.02
"""The share of the way back to the parent's weights that each step goes."""
DROPOUT = 0.2
ENOUGH_TO_TEACH = 25
BALANCE = 0.5
Shares = NDArray[np.float64]


def _two_answers(probabilities: Shares) -> tuple[Shares, Shares]:
    abnormal = probabilities[:, 1:].sum(axis=1)
    return abnormal, probabilities[:, 2] / np.maximum(abnormal, 1e-30)


def _taught(yes: NDArray[np.bool_], no: NDArray[np.bool_], parent: Shares) -> tuple[Shares, Shares]:
    """Each film's target and weight for one question."""
    has_yes, has_no = (min(1, side.sum() / ENOUGH_TO_TEACH) for side in (yes, no))
    target = np.select([yes, no], [1 - (1 - has_no) * (1 - parent), (1 - has_yes) * parent], parent)
    # Half-way to equal classes: a site's own prevalence would otherwise train its rare class down.
    share = (yes.sum() + ENOUGH_TO_TEACH) / (yes.sum() + no.sum() + 2 * ENOUGH_TO_TEACH)
    weights = [(2 * share) ** -BALANCE, (2 - 2 * share) ** -BALANCE]
    return target, np.select([yes, no], weights, 1 - min(has_yes, has_no))


@dataclass(frozen=True, eq=False)
class Lesson:
    labels: NDArray[np.intp]
    abnormal: Shares
    abnormal_weight: Shares
    covid: Shares
    covid_weight: Shares

    @classmethod
    def of(cls, labels: NDArray[np.intp], parent: Shares) -> "Lesson":
        abnormal, covid = _two_answers(parent)
        return cls(
            labels, *_taught(labels > 0, labels == 0, abnormal), *_taught(labels == 2, labels == 1, covid)
        )

    def only(self, rows: NDArray[np.bool_]) -> "Lesson":
        return Lesson(*(getattr(self, field.name)[rows] for field in fields(self)))

    def loss(self, probabilities: Shares) -> float:
        def cross_entropy(target: Shares, answer: Shares) -> Shares:
            answer = answer.clip(1e-7, 1 - 1e-7)
            return -target * np.log(answer) - (1 - target) * np.log(1 - answer)

        abnormal, covid = _two_answers(probabilities)
        first = self.abnormal_weight * cross_entropy(self.abnormal, abnormal)
        return float(np.mean(first + self.covid_weight * cross_entropy(self.covid, covid)))

    def gradient(self, probabilities: Shares) -> Floats:
        """Of `loss`, by the calibrated logits."""
        abnormal, covid = _two_answers(probabilities)
        first = self.abnormal_weight * (abnormal - self.abnormal)
        second = self.covid_weight * (covid - self.covid)
        by_logit = np.column_stack([-first, first * (1 - covid) - second, first * covid + second])
        return (by_logit / len(covid)).astype(np.float32)


def gradients(
    weights: Weights, calibration: Calibration, features: Floats, lesson: Lesson
) -> tuple[Weights, float]:
    """And the loss."""
    inputs = [features]
    for name in LAYERS:
        output = inputs[-1] @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]
        inputs.append(np.maximum(output, 0))
    probabilities = calibration.probabilities(output)
    upstream, found = lesson.gradient(probabilities) / np.float32(calibration.temperature), {}
    for name, given in zip(LAYERS[::-1], inputs[-2::-1], strict=True):
        found[f"{name}/kernel"], found[f"{name}/bias"] = given.T @ upstream, upstream.sum(axis=0)
        if given is not features:
            upstream = upstream @ weights[f"{name}/kernel"].T * (given > 0)
    return found, lesson.loss(probabilities)


def tuned_heads(
    parent: Weights, calibration: Calibration, features: Floats, lesson: Lesson
) -> Iterator[tuple[Weights, float]]:
    """The parent, and then the head after each epoch of one Adam step, each with its training loss."""
    random = np.random.default_rng(0)
    weights = dict(parent)
    rates = {name: RATE * float(parent[name.replace("bias", "kernel")].std()) for name in parent}
    first, second = ({name: np.zeros_like(tensor) for name, tensor in parent.items()} for _ in range(2))
    mean = features.mean(axis=0)
    for step in count(1):
        kept = random.random(features.shape, np.float32) >= DROPOUT
        noisy = mean + (features - mean) * kept / np.float32(1 - DROPOUT)
        found, loss = gradients(weights, calibration, noisy, lesson)
        yield dict(weights), loss
        for name, gradient in found.items():
            first[name] += 0.1 * (gradient - first[name])
            second[name] += 0.01 * (gradient**2 - second[name])
            direction = first[name] / (1 - 0.9**step) / (np.sqrt(second[name] / (1 - 0.99**step)) + 1e-8)
            weights[name] = weights[name] - rates[name] * direction - ANCHOR * (weights[name] - parent[name])
