"""Rules that read the findings from the text of a chest X-ray report."""

from classifier.radiology.labelling.cues import CUE_HELP, CUES, Cue
from classifier.radiology.labelling.labeller import Labeller, Reading
from classifier.radiology.labelling.phrases import DENIALS, HINTS, NOTATION, PHRASES

__all__ = ["CUES", "CUE_HELP", "DENIALS", "HINTS", "NOTATION", "PHRASES", "Cue", "Labeller", "Reading"]
