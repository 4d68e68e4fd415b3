"""Fits a model's calibration, its margin for COVID-19 and its uncertainty threshold to held-out films."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from classifier.labels import COVID19, LABELS, NORMAL
from classifier.network.head import Calibration

# Pulls towards no change, with the force of a few films, so that a small `val` cannot run away.
PRIOR_WEIGHT = 2.0
FINEST_STEP = 1e-5
SURE_ACCURACY = 0.96
MOST_FLAGGED = 0.25
LOWEST_THRESHOLD = 0.6
MARGINS = (1.5, 2.0, 3.0, 4.0)
FILMS_TO_JUDGE = 40
OTHER_DISEASE = len(LABELS)
MOST_FALSE_COVID19 = {LABELS.index(NORMAL): 0.02, OTHER_DISEASE: 0.04}
COVID = LABELS.index(COVID19)


@dataclass(frozen=True, eq=False)
class HeldOut:
    logits: NDArray[np.floating]
    labels: NDArray[np.intp]
    """Places in `LABELS`, or `OTHER_DISEASE`."""
    sound: NDArray[np.bool_]
    """Whether the label may judge if the lungs are abnormal. Any abnormal film may judge the kind."""
    doubted: NDArray[np.bool_]
    """Flagged whatever its probabilities."""
    sources: NDArray[np.generic]


def fit_calibration(films: HeldOut, with_bias: bool) -> Calibration:
    """A temperature and, optionally, a bias for each class and a margin for COVID-19."""
    is_abnormal = films.labels > 0

    def calibration(parameters: NDArray[np.float64]) -> Calibration:
        return Calibration(float(np.exp(parameters[0])), tuple((parameters[1:] * with_bias).tolist()))

    def cost(parameters: NDArray[np.float64]) -> float:
        normal, pneumonia, covid19 = calibration(parameters).probabilities(films.logits).T + 1e-12
        first = np.where(is_abnormal, pneumonia + covid19, normal)[films.sound]
        second = (np.where(films.labels == COVID, covid19, pneumonia) / (pneumonia + covid19))[is_abnormal]
        return float(PRIOR_WEIGHT * parameters @ parameters - np.log(first).sum() - np.log(second).sum())

    found = calibration(_minimum(cost))
    fitted = Calibration(round(found.temperature, 4), tuple(round(each, 4) for each in found.bias))
    if with_bias:
        fitted = replace(fitted, covid19_margin=_margin(fitted, films))
    sound = films.sound
    return with_threshold(fitted, films.logits[sound], films.labels[sound], films.doubted[sound])


def _minimum(cost: Callable[[NDArray[np.float64]], float]) -> NDArray[np.float64]:
    """A compass search. It also moves all biases together, which the films leave to the prior alone."""
    axes = np.vstack([np.eye(1 + len(LABELS)), [0, *[1] * len(LABELS)]])
    best, step = np.zeros(axes.shape[1]), 1.0
    while step > FINEST_STEP:
        moved = min([best, *(best + step * axes), *(best - step * axes)], key=cost)
        best, step = moved, step / 2 if moved is best else step
    return best


def _margin(calibration: Calibration, films: HeldOut) -> float:
    """The least at which no source's normals, or other diseases, are often called COVID-19."""
    groups = [
        (group, most)
        for source in np.unique(films.sources)
        for label, most in MOST_FALSE_COVID19.items()
        if (group := (films.sources == source) & (films.labels == label)).sum() >= FILMS_TO_JUDGE
    ]
    for margin in MARGINS:
        called = replace(calibration, covid19_margin=margin).labels(films.logits) == COVID
        if all(called[group].mean() <= most for group, most in groups):
            break
    return margin


def with_threshold(
    calibration: Calibration,
    logits: NDArray[np.floating],
    labels: NDArray[np.intp],
    doubted: NDArray[np.bool_] | bool = False,
) -> Calibration:
    called = calibration.labels(logits)
    confidence = np.where(doubted, 0, calibration.probabilities(logits)[np.arange(len(called)), called])
    return replace(calibration, uncertain_below=round(uncertainty_threshold(confidence, called == labels), 4))


def uncertainty_threshold(confidence: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """Flag the least confident films until the rest are right often enough, or too many are flagged."""
    order = np.argsort(confidence)
    rest_accuracy = right[order][::-1].cumsum()[::-1] / np.arange(len(order), 0, -1)
    enough = (rest_accuracy >= SURE_ACCURACY) | (np.arange(len(order)) >= int(MOST_FLAGGED * len(order)))
    return max(float(confidence[order][enough.argmax()]), LOWEST_THRESHOLD)
