"""Read a measured cardiothoracic ratio."""

import re
from collections.abc import Sequence

from classifier.labels import ABSENT, PRESENT

LARGEST_NORMAL_RATIO = 0.5
_NUMBER = r"([0-9]+(?:\.[0-9]+)?)"
_RATIO = re.compile(rf"\b(?:ctr|cardiothoracic ratio)(?: [a-z:=()>-]+){{0,4}} {_NUMBER}(?: [/:] {_NUMBER})?")
_EXCEEDS = re.compile("> |greater|more|over|above|exceed")


def label_from_ratio(words: Sequence[str]) -> str | None:
    """Return the label of cardiomegaly for a ratio that is written as 0.56, 56% or 17/30."""
    if "ctr" not in words and "cardiothoracic" not in words:
        return None
    if not (found := _RATIO.search(" ".join(words))):
        return None
    heart = float(found[1])
    chest = float(found[2]) if found[2] else 100 if heart > 1 else 1
    if not 0.25 * chest < heart < chest:
        return None
    limit = LARGEST_NORMAL_RATIO * chest
    return PRESENT if heart > limit or (heart == limit and _EXCEEDS.search(found[0])) else ABSENT
