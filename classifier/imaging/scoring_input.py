"""Prepares a decoded X-ray for the scorer by cropping and resizing it."""

from dataclasses import dataclass

from classifier.imaging.fingerprint import fingerprint
from classifier.imaging.framing import find_frame
from classifier.imaging.lungs import WHOLE_FILM, Box
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey, Radiograph


@dataclass(frozen=True, eq=False)
class ScoringInput:
    small: Grey
    """The X-ray, resized, without any margins or viewer panels."""
    hold_reason: str = ""
    """A reason to hold the image that was found in the file itself. The gate network may find another."""
    released: bool = False
    """Whether someone has confirmed that this is a frontal chest X-ray, so that it must not be held."""
    frame: Box = WHOLE_FILM
    """The part of the original image that `small` shows."""
    fingerprint: str = ""

    @classmethod
    def of(cls, radiograph: Radiograph, released: bool = False) -> "ScoringInput":
        display = radiograph.display()
        frame = find_frame(display)
        small = shrink(display[frame.region])
        # A bundle lists its training images by the fingerprint of the whole image, before any cropping.
        whole = small if frame.box == WHOLE_FILM else shrink(display)
        return cls(small, radiograph.hold_reason, released, frame.box, fingerprint(whole))
