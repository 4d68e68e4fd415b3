"""A model's folder, as every kind of model that runs here describes it. Safe to import in the web process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class BadModel(Exception):
    """The folder holds no usable model. The message names the cause."""


@dataclass(frozen=True)
class Sample:
    """An image, and the score that the model's author got for each finding on it."""

    image: Path
    scores: Mapping[str, float]


@dataclass(frozen=True)
class Package:
    """What is needed to install a model, read from its folder without running it."""

    name: str
    checksum: str
    """A SHA-256 of everything that decides its results."""
    file_names: Sequence[str]
    """The files that are kept in storage."""
    thresholds: Mapping[str, float]
    """The score from which each finding is called present, by its code."""
    manifest: Mapping[str, Any] = field(default_factory=dict)
    sample: Sample | None = None
    is_name_readable: bool = True
    default_threshold: float = 0.5
    """The probability above which a three-class model calls pneumonia, if `thresholds` has none for that."""
