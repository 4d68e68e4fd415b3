"""The common representation of a received radiology report, whatever format it arrived in."""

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
    """Raised when a message cannot be parsed. The error gives the cause, and never quotes the message."""


@dataclass(frozen=True)
class IncomingReport:
    """One version of a received report. Patient details are omitted from `repr` to keep them out of logs."""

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
    """When the message was created. A resent message can have a later time.

    For an undated addendum in a spreadsheet, this is the date of its row.
    """
    unreadable: Unreadable | None = None
