"""Rules that read the findings from the text of a chest X-ray report."""

from classifier.radiology.labelling.cues import CUE_HELP, Cue
from classifier.radiology.labelling.labeller import (
    CUES,
    NOTATION,
    PHRASES,
    RULES_VERSION,
    Labeller,
    Mention,
    Reading,
)

__all__ = [
    "CUES",
    "CUE_HELP",
    "NOTATION",
    "PHRASES",
    "RULES_VERSION",
    "Cue",
    "Labeller",
    "Mention",
    "Reading",
]
