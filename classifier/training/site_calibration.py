"""Calibrates a site-trained head, and sets its default threshold, on its out-of-fold logits."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from classifier.network.head import Calibration
from classifier.network.vgg import Floats
from classifier.training.calibration import WANTED_SENSITIVITY
from classifier.training.site_targets import Targets

TEMPERATURES = np.geomspace(0.5, 2, 25)
THRESHOLDS = np.geomspace(0.5, 0.01, 120).round(3).tolist()


@dataclass(frozen=True, eq=False)
class SiteImages:
    logits: Floats
    """Each image's logits from the fold that left its patient out."""
    targets: Targets
    labelled_positive: NDArray[np.bool_]
    called_by_parent: NDArray[np.bool_]
    """Whether the parent model called it pneumonia of either kind."""

    def scores(self, calibration: Calibration) -> NDArray[np.float64]:
        return 1 - calibration.probabilities(self.logits)[:, 0]

    def chances(self, calibration: Calibration) -> NDArray[np.float64]:
        """Return the joint probability of each image's label with pneumonia (row 0) and without (row 1)."""
        scores, wrong = self.scores(calibration).clip(1e-7, 1 - 1e-7), self.targets.error_rate
        if_present = np.where(self.labelled_positive, 1 - wrong, wrong)
        return np.array([scores * if_present, (1 - scores) * (1 - if_present)])


def fit_site_calibration(trained_with: Calibration, images: SiteImages) -> Calibration:
    """Fit the temperature, scale the odds to the site's prevalence, and set a threshold for sensitivity."""
    cooled = min(
        (_cooled(trained_with, factor) for factor in TEMPERATURES),
        key=lambda each: images.targets.loss(each.probabilities(images.logits)),
    )
    # The training loss weights the classes, so its probabilities overstate a rare pneumonia.
    scaled = max(map(cooled.moved_to, THRESHOLDS), key=lambda each: np.log(images.chances(each).sum(0)).sum())
    return replace(scaled, default_threshold=_sensitive_threshold(scaled, images))


def _cooled(calibration: Calibration, factor: float) -> Calibration:
    """Scale the temperature, and the bias with it, so that the classes keep their order."""
    bias = tuple(round(float(each / factor), 4) for each in calibration.bias)
    return replace(calibration, temperature=round(float(calibration.temperature * factor), 4), bias=bias)


def _sensitive_threshold(calibration: Calibration, images: SiteImages) -> float:
    """Return the highest threshold that reaches the parent's sensitivity, or `WANTED_SENSITIVITY` if lower.

    Where pneumonia is rare, training would otherwise reduce errors mostly by missing it. An image with a
    report label is weighted by the probability that it really shows pneumonia.
    """
    scores, chances = images.scores(calibration), images.chances(calibration)
    present = chances[0] / chances.sum(axis=0)
    wanted = min(WANTED_SENSITIVITY * present.sum(), present[images.called_by_parent].sum())
    lower = (each for each in THRESHOLDS if each <= calibration.default_threshold)
    return next((each for each in lower if present[scores > each].sum() >= wanted), THRESHOLDS[-1])
