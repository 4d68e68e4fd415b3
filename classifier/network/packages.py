"""Describes an installable model's folder in a form that is common to all kinds of model.

This module is safe to import in the web process.
"""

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
    """A SHA-256 of everything that affects the model's results."""
    file_names: Sequence[str]
    """The files that are kept in storage."""
    thresholds: Mapping[str, float]
    """Maps each finding's code to the score at or above which the finding is reported as present."""
    manifest: Mapping[str, Any] = field(default_factory=dict)
    sample: Sample | None = None
    is_name_readable: bool = True
    default_threshold: float = 0.5
    """The probability above which a three-class model predicts pneumonia, if `thresholds` does not set one.
    """
