"""Tolerant access to DICOM tags.

A missing, empty or malformed tag is treated as having no value, and does not affect other tags.
"""

import math
import unicodedata
from collections.abc import MutableSequence
from typing import Any

from pydicom.dataset import Dataset


def value(tags: Dataset, keyword: str) -> Any:
    try:
        return tags.get(keyword)
    except Exception:  # pydicom parses a value on first access, and can raise almost any exception.
        return None


def values(tags: Dataset, keyword: str) -> list[Any]:
    found = value(tags, keyword)
    if isinstance(found, MutableSequence):
        return list(found)
    return [] if found is None else [found]


def text(tags: Dataset, keyword: str) -> str:
    """Return a tag's value on one line, without control characters. A sequence gives an empty string."""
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
    """Return the first item of a sequence, or an empty dataset."""
    return next((found for found in values(tags, keyword) if isinstance(found, Dataset)), Dataset())


def frame_group(dataset: Dataset, keyword: str) -> Dataset:
    """Return the dataset that holds the tags of a functional group.

    An enhanced DICOM object nests them in a functional groups sequence. Any other has them at its top level.
    """
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if group := item(item(dataset, groups), keyword):
            return group
    return dataset
