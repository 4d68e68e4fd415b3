"""A radiograph as scoring takes it."""

from dataclasses import dataclass

from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey, Radiograph


@dataclass(frozen=True, eq=False)
class Film:
    small: Grey
    hold_reason: str = ""
    """From the file itself. The gate may find another."""
    released: bool = False
    """Someone vouches that it is a frontal chest, so nothing holds it."""

    @classmethod
    def of(cls, radiograph: Radiograph, released: bool = False) -> "Film":
        return cls(shrink(radiograph.display()), radiograph.hold_reason, released)
