"""A radiograph as scoring takes it."""

from dataclasses import dataclass

from classifier.imaging.fingerprint import fingerprint
from classifier.imaging.framing import find_frame
from classifier.imaging.lungs import WHOLE_FILM, Box
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey, Radiograph


@dataclass(frozen=True, eq=False)
class ScoringInput:
    small: Grey
    """The radiograph without what surrounds it."""
    hold_reason: str = ""
    """From the file itself. The gate may find another."""
    released: bool = False
    """Someone vouches that it is a frontal chest, so nothing holds it."""
    frame: Box = WHOLE_FILM
    """Where `small` lies in the original picture."""
    fingerprint: str = ""

    @classmethod
    def of(cls, radiograph: Radiograph, released: bool = False) -> "ScoringInput":
        display = radiograph.display()
        frame = find_frame(display)
        small = shrink(display[frame.region])
        # Bundles name their training films by the whole picture, whatever frame is found in it.
        whole = small if frame.box == WHOLE_FILM else shrink(display)
        return cls(small, radiograph.hold_reason, released, frame.box, fingerprint(whole))
