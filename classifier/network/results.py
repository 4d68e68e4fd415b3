"""What scoring an image gives. Safe to import in the web process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classifier.imaging.radiograph import Radiograph


@dataclass(frozen=True)
class Held:
    """The film seems to be no frontal chest radiograph, so it gets no label."""

    reason: str


@dataclass(frozen=True, eq=False)
class Score:
    probabilities: tuple[float, float, float]
    """Calibrated, in the order of `LABELS`."""
    label: str
    uncertain: bool
    doubt: str
    """Why the result is uncertain, or an empty string."""
    heat_map: NDArray[np.float32] | None
    """Where the evidence for pneumonia of either kind lies. Its peak is `Calibration.evidence`."""
    heat_box: tuple[float, float, float, float]
    """What the heat map covers: left, top, right and bottom, as fractions of the original film."""
    outline: list[list[tuple[float, float]]]
    """A polygon a lung, of (x, y) as fractions of the original film. Empty without a segmenter."""
    network_input: NDArray[np.uint8]
    features: NDArray[np.float32]
    """The head's input."""
    strangeness: float | None
    """Above 1, the film is unlike the model's training films. None if the bundle cannot tell."""


@dataclass(frozen=True, eq=False)
class Classified:
    """The probabilities of the three classes, with the name of the engine that computed them."""

    score: Score
    engine: str


Outcome = Classified | Mapping[str, float]
"""What a loaded model says about an image: the three classes, or a score for each finding by its code."""
Predictor = Callable[[Radiograph], Outcome]
