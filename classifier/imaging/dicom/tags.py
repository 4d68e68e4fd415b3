"""Tags as devices write them: one that is absent, empty or malformed has no value, and harms no other."""

import math
import unicodedata
from collections.abc import MutableSequence
from typing import Any

from pydicom.dataset import Dataset


def value(tags: Dataset, keyword: str) -> Any:
    try:
        return tags.get(keyword)
    except Exception:  # pydicom parses a value when it is first asked for.
        return None


def values(tags: Dataset, keyword: str) -> list[Any]:
    found = value(tags, keyword)
    if isinstance(found, MutableSequence):
        return list(found)
    return [] if found is None else [found]


def text(tags: Dataset, keyword: str) -> str:
    """Return the value on one line, without control characters. A sequence has no text."""
    parts = (
        part.decode("latin-1") if isinstance(part, bytes) else str(part)
        for part in values(tags, keyword)
        if not isinstance(part, Dataset)
    )
    whole = "\\".join(parts)[:1024]
    return " ".join("".join(" " if unicodedata.category(char)[0] == "C" else char for char in whole).split())


def numbers(tags: Dataset, keyword: str) -> list[float]:
    try:
        # Some devices write decimal commas.
        found = [float(part.replace(",", ".")) for part in text(tags, keyword).split("\\") if part]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def number(tags: Dataset, keyword: str, default: float) -> float:
    return next(iter(numbers(tags, keyword)), default)


def item(tags: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, or an empty one."""
    return next((found for found in values(tags, keyword) if isinstance(found, Dataset)), Dataset())


def frame_group(dataset: Dataset, keyword: str) -> Dataset:
    """Where an enhanced object keeps this group of tags; an ordinary one has them at its top level."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if group := item(item(dataset, groups), keyword):
            return group
    return dataset
