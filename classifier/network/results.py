"""The types of result that scoring returns. This module is safe to import in the web process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classifier.imaging.radiograph import Radiograph


@dataclass(frozen=True)
class Held:
    """The result for an image that does not seem to be a frontal chest X-ray, and so was not scored."""

    reason: str


@dataclass(frozen=True, eq=False)
class Score:
    probabilities: tuple[float, float, float]
    """The calibrated probabilities, in the order of `LABELS`."""
    label: str
    uncertain: bool
    doubt: str
    """Why the result is uncertain, or an empty string."""
    heat_map: NDArray[np.float32] | None
    """A map of the evidence for pneumonia of either kind. Its maximum is `Calibration.evidence`."""
    heat_box: tuple[float, float, float, float]
    """The area that the heat map covers: left, top, right and bottom, as fractions of the original image."""
    outline: list[list[tuple[float, float]]]
    """One polygon per lung, in fractions of the original image. Empty if the model has no segmenter."""
    network_input: NDArray[np.uint8]
    features: NDArray[np.float32]
    """The features that were passed to the dense head."""
    strangeness: float | None
    """The out-of-distribution score, or None if the bundle does not provide one.

    A score above 1 means that the image is unlike the model's training images.
    """


@dataclass(frozen=True, eq=False)
class Classified:
    """The probabilities of the three classes, with the name of the engine that computed them."""

    score: Score
    engine: str


Outcome = Classified | Mapping[str, float]
"""What a loaded model says about an image: the three classes, or a score for each finding by its code."""
Predictor = Callable[[Radiograph], Outcome]
