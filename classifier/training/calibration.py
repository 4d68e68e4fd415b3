"""Fits a model's calibration and its uncertainty threshold to its logits on held-out films."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from classifier.network.head import Calibration

# Pulls towards no change, with the force of a few films, so that a small `val` cannot run away.
PRIOR_WEIGHT = 2.0
SURE_ACCURACY = 0.96
MOST_FLAGGED = 0.22
LOWEST_THRESHOLD = 0.6


def fit_calibration(
    logits: NDArray[np.floating], labels: NDArray[np.intp], doubted: NDArray[np.bool_], with_bias: bool
) -> Calibration:
    """A temperature, which changes no label, and optionally a bias for each class, which may.

    `doubted` marks the films that are flagged whatever their probabilities.
    """

    def calibration(parameters: NDArray[np.float64]) -> Calibration:
        return Calibration(float(np.exp(parameters[0])), tuple((parameters[1:] * with_bias).tolist()))

    def cost(parameters: NDArray[np.float64]) -> float:
        right = calibration(parameters).probabilities(logits)[np.arange(len(labels)), labels]
        return float(PRIOR_WEIGHT * parameters @ parameters - np.log(right + 1e-12).sum())

    fitted = calibration(minimize(cost, np.zeros(1 + logits.shape[1])).x)
    probabilities = fitted.probabilities(logits)
    confidence = np.where(doubted, 0, probabilities.max(axis=1))
    threshold = uncertainty_threshold(confidence, probabilities.argmax(axis=1) == labels)
    bias = tuple(round(each, 4) for each in fitted.bias)
    return Calibration(round(fitted.temperature, 4), bias, round(threshold, 4))


def uncertainty_threshold(confidence: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """Flag the least confident films until the rest are right often enough, or too many are flagged."""
    order = np.argsort(confidence)
    rest_accuracy = right[order][::-1].cumsum()[::-1] / np.arange(len(order), 0, -1)
    enough = (rest_accuracy >= SURE_ACCURACY) | (np.arange(len(order)) >= int(MOST_FLAGGED * len(order)))
    return max(float(confidence[order][enough.argmax()]), LOWEST_THRESHOLD)
