"""The decoded X-ray that every file reader returns, and the errors that readers raise."""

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
    """The file cannot be decoded reliably. The message gives the cause and never identifies the patient."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle every subclass as a plain `Unreadable`, so that it can be passed between processes.

        By default, unpickling would pass the finished message to a subclass's constructor, which expects
        different arguments.
        """
        return Unreadable, (str(self),)


class Damaged(Unreadable):
    """The file is truncated or internally inconsistent."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Export or copy the image again.")


class OutOfMemory(Unreadable):
    """The machine ran out of memory. The file may be fine, so decoding can be retried."""

    def __init__(self) -> None:
        super().__init__("There was too little free memory to decode this image. Try again later.")


class SeveralPictures(Unreadable):
    def __init__(self, parts: str) -> None:
        super().__init__(
            f"The file holds several {parts}, but a case is one image. Export each as a separate file."
        )


class ImageKind(StrEnum):
    """The kind of image, according to its DICOM header."""

    FRONTAL = "frontal"
    # A lateral view, another body part, another modality or a raw image.
    OTHER = "other"
    SUBTRACTION = "subtraction"
    CAPTURE = "capture"
    COLOUR_CAPTURE = "colour_capture"


@dataclass(frozen=True)
class Facts:
    """The metadata that may be copied out of an original file. No other tags may be copied."""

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
    description: str = ""
    birth_date: date | None = field(default=None, repr=False)
    """This is stored only as a keyed hash, which is used to tell patients apart."""


@dataclass(frozen=True, eq=False)
class Radiograph:
    """An upright image with square pixels, in which bone is white, at the original file's bit depth."""

    pixels: Levels
    window: Window
    """The pixel values shown as black and as white."""
    facts: Facts = field(default_factory=Facts)
    hold_reason: str = ""
    """Why the file itself suggests that this is not a frontal chest X-ray, or an empty string."""

    def display(self) -> Grey:
        """Return the 8-bit image with its default window applied, as both the viewer and the model get it."""
        black, white = self.window
        levels = np.arange(np.iinfo(self.pixels.dtype).max + 1)
        tones = np.clip((levels - black) / (white - black), 0, 1)
        return look_up(self.pixels, np.rint(tones * 255).astype(np.uint8))


def look_up(levels: Levels, table: NDArray[Any]) -> NDArray[Any]:
    """Return `table[levels]` for a table of 256 or 65,536 entries.

    OpenCV is used because NumPy would first copy every index to an 8-byte integer.
    """
    return cv2.LUT(levels, table)
