"""A decoded film: what every reader produces and everything downstream consumes."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]


class Unreadable(Exception):
    """The file gives no trustworthy picture. The message names the cause, never the patient."""


@dataclass(frozen=True)
class Facts:
    """The allow-list: nothing else may leave the original file."""

    patient_id: str = ""
    accession: str = ""
    study_date: date | None = None
    age: int | None = None
    sex: str = ""
    view: str = ""
    device: str = ""
    site: str = ""


@dataclass(frozen=True, eq=False)
class Radiograph:
    """An upright picture with square pixels and white bone, at the file's full depth."""

    pixels: NDArray[np.unsignedinteger[Any]]
    window: tuple[float, float]
    """The pixel values shown as black and as white."""
    facts: Facts = field(default_factory=Facts)
    objection: str = ""
    """Why the file itself suggests that this is no frontal chest film, if it does."""

    def display(self) -> Grey:
        """The picture as a reader first sees it, which is also what the model is given."""
        black, white = self.window
        levels = np.arange(np.iinfo(self.pixels.dtype).max + 1)
        tones = np.clip((levels - black) / (white - black), 0, 1)
        return np.rint(tones * 255).astype(np.uint8).take(self.pixels)
