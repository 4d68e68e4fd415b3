"""Fitting of a model's calibration, thresholds and COVID-19 margin on held-out images."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from classifier.labels import COVID19, LABELS, NORMAL, PNEUMONIA
from classifier.network.head import Calibration
from classifier.stats import operating_point

# The strength of the prior towards no correction, worth a few images. It stops a small `val` from
# overfitting.
PRIOR_WEIGHT = 2.0
FINEST_STEP = 1e-5
WANTED_SENSITIVITY = 0.83
LOWEST_DEFAULT_THRESHOLD = 0.05
SURE_ACCURACY = 0.96
MOST_FLAGGED = 0.25
LOWEST_THRESHOLD = 0.6
MARGINS = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0)
FILMS_TO_JUDGE = 40
OTHER_DISEASE = len(LABELS)
MOST_FALSE_COVID19 = {LABELS.index(NORMAL): 0.01, LABELS.index(PNEUMONIA): 0.04, OTHER_DISEASE: 0.04}
COVID = LABELS.index(COVID19)


@dataclass(frozen=True, eq=False)
class HeldOut:
    logits: NDArray[np.floating]
    labels: NDArray[np.intp]
    """Each image's label, as an index into `LABELS`, or `OTHER_DISEASE`."""
    weights: NDArray[np.float64]
    """Each image's weight in fitting whether there is pneumonia.

    The type is fitted on all abnormal images.
    """
    doubted: NDArray[np.bool_]
    """Whether each image is flagged as uncertain regardless of its probabilities."""
    sources: NDArray[np.generic]

    @property
    def right_labels(self) -> NDArray[np.intp]:
        """Return the correct result for each image. For another disease, the correct result is normal."""
        return np.where(self.labels == OTHER_DISEASE, LABELS.index(NORMAL), self.labels)


def fit_calibration(films: HeldOut, with_bias: bool) -> Calibration:
    """Fit a temperature and the uncertainty threshold.

    With `with_bias`, also fit the class biases, the default threshold and the COVID-19 margin.
    """
    has_pneumonia, is_abnormal = films.right_labels > 0, films.labels > 0

    def calibration(parameters: NDArray[np.float64]) -> Calibration:
        return Calibration(float(np.exp(parameters[0])), tuple((parameters[1:] * with_bias).tolist()))

    def cost(parameters: NDArray[np.float64]) -> float:
        normal, pneumonia, covid19 = calibration(parameters).probabilities(films.logits).T + 1e-12
        first = films.weights @ np.log(np.where(has_pneumonia, pneumonia + covid19, normal))
        second = (np.where(films.labels == COVID, covid19, pneumonia) / (pneumonia + covid19))[is_abnormal]
        return float(PRIOR_WEIGHT * parameters @ parameters - first - np.log(second).sum())

    found = calibration(_minimum(cost))
    fitted = Calibration(round(found.temperature, 4), tuple(round(each, 4) for each in found.bias))
    if with_bias:
        fitted = replace(fitted, default_threshold=_default_threshold(fitted, films))
        fitted = replace(fitted, covid19_margin=_margin(fitted, films))
    return with_threshold(fitted, films.logits, films.right_labels, films.doubted, films.weights)


def _minimum(cost: Callable[[NDArray[np.float64]], float]) -> NDArray[np.float64]:
    """Return the parameters that minimise `cost`, found by a compass search.

    One extra search direction moves all the biases together, because only the prior constrains their sum.
    """
    axes = np.vstack([np.eye(1 + len(LABELS)), [0, *[1] * len(LABELS)]])
    best, step = np.zeros(axes.shape[1]), 1.0
    while step > FINEST_STEP:
        moved = min([best, *(best + step * axes), *(best - step * axes)], key=cost)
        best, step = moved, step / 2 if moved is best else step
    return best


def _default_threshold(calibration: Calibration, films: HeldOut) -> float:
    """Return 50%, or a lower threshold if that is needed to reach `WANTED_SENSITIVITY`."""
    present = (films.right_labels > 0) & (films.weights > 0)
    if present.sum() < operating_point.FEWEST_FILMS:
        return 0.5
    scores = 1 - calibration.probabilities(films.logits)[:, 0]
    solved = operating_point.threshold_for("sensitivity", WANTED_SENSITIVITY, present, scores)
    return round(min(max(solved, LOWEST_DEFAULT_THRESHOLD), 0.5), 3)


def _margin(calibration: Calibration, films: HeldOut) -> float:
    """Return the smallest COVID-19 margin that keeps every source within `MOST_FALSE_COVID19`."""
    groups = [
        (group, most)
        for source in np.unique(films.sources)
        for label, most in MOST_FALSE_COVID19.items()
        if (group := (films.sources == source) & (films.labels == label)).sum() >= FILMS_TO_JUDGE
    ]
    # A margin below 1 favours COVID-19, so allow it only if there are enough images of other diseases to
    # check for false positives.
    has_other_diseases = (films.labels == OTHER_DISEASE).sum() >= FILMS_TO_JUDGE
    for margin in (each for each in MARGINS if each >= 1 or has_other_diseases):
        called = replace(calibration, covid19_margin=margin).labels(films.logits) == COVID
        if all(called[group].mean() <= most for group, most in groups):
            break
    return margin


def with_threshold(
    calibration: Calibration,
    logits: NDArray[np.floating],
    labels: NDArray[np.intp],
    doubted: NDArray[np.bool_] | bool = False,
    weights: NDArray[np.float64] | float = 1.0,
) -> Calibration:
    """Return the calibration with `uncertain_below`, the confidence below which results are flagged, set."""
    confidence = np.where(
        doubted, 0, [calibration.confidence(each) for each in calibration.probabilities(logits)]
    )
    threshold = uncertainty_threshold(confidence, calibration.labels(logits) == labels, weights)
    return replace(calibration, uncertain_below=round(threshold, 4))


def uncertainty_threshold(
    confidence: NDArray[np.float64], right: NDArray[np.bool_], weights: NDArray[np.float64] | float = 1.0
) -> float:
    """Return the confidence below which results are flagged as uncertain.

    The least confident images are flagged until the rest reach `SURE_ACCURACY` or `MOST_FLAGGED` of the
    images are flagged. The threshold is never below `LOWEST_THRESHOLD`.
    """
    weights = np.broadcast_to(weights, confidence.shape)
    order = [at for at in np.argsort(confidence) if weights[at]]
    rest, rest_right = (each[order][::-1].cumsum()[::-1] for each in (weights, weights * right))
    # The last test is whether flagging this image too would exceed the limit.
    enough = (rest_right / rest >= SURE_ACCURACY) | (weights[order].cumsum() > MOST_FLAGGED * rest[0])
    return max(float(confidence[order][enough.argmax()]), LOWEST_THRESHOLD)
