"""A decoded film: what every reader produces and everything downstream consumes."""

from dataclasses import dataclass, field
from datetime import date, time
from enum import StrEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Levels = NDArray[np.unsignedinteger[Any]]
Window = tuple[float, float]


class Unreadable(Exception):
    """The file gives no trustworthy picture. The message names the cause, never the patient."""

    def __reduce__(self) -> tuple[Any, ...]:
        """For its way back from another process. Pickle would hand a subclass its message as its cause."""
        return Unreadable, (str(self),)


class Damaged(Unreadable):
    """The file's bytes contradict each other or end too soon."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Export or copy the film again.")


class OutOfMemory(Unreadable):
    """The machine's fault and not the file's, so it may be tried again."""

    def __init__(self) -> None:
        super().__init__("There was too little free memory to decode this film. It can be tried again.")


class SeveralPictures(Unreadable):
    def __init__(self, parts: str) -> None:
        super().__init__(f"The file holds several {parts}, and a case is one film. Export each on its own.")


class ImageKind(StrEnum):
    """What a DICOM header says that an image is."""

    FRONTAL = "frontal"
    # A lateral view, another body part, another modality or a raw image.
    OTHER = "other"
    SUBTRACTION = "subtraction"
    CAPTURE = "capture"
    COLOUR_CAPTURE = "colour_capture"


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
    issuer: str = ""
    study_time: time | None = None
    study_uid: str = ""
    series_uid: str = ""
    sop_uid: str = ""
    station: str = ""
    birth_date: date | None = field(default=None, repr=False)
    """Stored only as a keyed hash, which tells patients apart."""


@dataclass(frozen=True, eq=False)
class Radiograph:
    """An upright picture with square pixels and white bone, at the file's full depth."""

    pixels: Levels
    window: Window
    """The pixel values shown as black and as white."""
    facts: Facts = field(default_factory=Facts)
    hold_reason: str = ""
    """Why the file itself suggests that this is no frontal chest film, if it does."""

    def display(self) -> Grey:
        """The picture as a reader first sees it, which is also what the model is given."""
        black, white = self.window
        levels = np.arange(np.iinfo(self.pixels.dtype).max + 1)
        tones = np.clip((levels - black) / (white - black), 0, 1)
        return look_up(self.pixels, np.rint(tones * 255).astype(np.uint8))


def look_up(levels: Levels, table: NDArray[Any]) -> NDArray[Any]:
    """`table[levels]`, for a table of 256 or 65,536 entries, without NumPy's 8-byte copy of each index."""
    return cv2.LUT(levels, table)
