"""What scoring a film gives. Safe to import in the web process."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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
    """Where the evidence for pneumonia of either kind lies. Its peak is the probability of either kind."""
    heat_box: tuple[float, float, float, float]
    """What the heat map covers: left, top, right and bottom, as fractions of the original film."""
    outline: list[list[tuple[float, float]]]
    """A polygon a lung, of (x, y) as fractions of the original film. Empty without a segmenter."""
    network_input: NDArray[np.uint8]
    features: NDArray[np.float32]
    """The head's input."""
    strangeness: float | None
    """Above 1, the film is unlike the model's training films. None if the bundle cannot tell."""
