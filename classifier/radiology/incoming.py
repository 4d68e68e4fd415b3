"""One version of a radiology report, in the same shape whichever way it arrived."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

MOST_CHARACTERS = 200_000


class ReportStatus(StrEnum):
    PRELIMINARY = "preliminary"
    FINAL = "final"
    CORRECTED = "corrected"
    """The text is the whole report, and replaces the earlier version."""
    ADDENDUM = "addendum"
    """The text is only an addition to the earlier version."""
    WITHDRAWN = "withdrawn"


class Unreadable(StrEnum):
    """The reason why a report has no text."""

    PDF = "pdf"
    OTHER_FORMAT = "other_format"
    DAMAGED = "damaged"
    EMPTY = "empty"
    TOO_LONG = "too_long"


class BadMessage(ValueError):
    """A message cannot be parsed. The text gives the cause, and never quotes the message."""


@dataclass(frozen=True)
class IncomingReport:
    """A report as its sender stated it. Patient details are left out of `repr`, and so out of logs."""

    text: str = field(default="", repr=False)
    """Plain text, whose lines end in a line feed. It is empty if `unreadable` is set."""
    status: ReportStatus = ReportStatus.FINAL
    accessions: tuple[str, ...] = field(default=(), repr=False)
    """The accession number, followed by any order numbers that some sites use as the accession number."""
    study_uids: tuple[str, ...] = field(default=(), repr=False)
    patient_ids: tuple[str, ...] = field(default=(), repr=False)
    """Every id that the sender gave for the patient."""
    examination: str = field(default="", repr=False)
    """The sender's names and codes for the procedure and its modality, if it gave any."""
    issued_at: datetime | None = None
    """When this version was signed. A time without a zone is in the site's zone, as is `sent_at`."""
    sent_at: datetime | None = None
    """When the message was made. A repeat of a message can have a later time.

    For a sheet's addendum that has no date of its own, this is the date of its row.
    """
    unreadable: Unreadable | None = None
