"""Imports a sheet of radiology reports, after working out the outcome of each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from django.db import models
from django.db.models.functions import Upper
from more_itertools import chunked

from classifier.models import Action, Case, ReportOutcome, ReportRoute, User
from classifier.radiology.incoming import IncomingReport
from classifier.services.radiology import intake
from classifier.services.shared import audit
from classifier.sheets.report_sheets import ReportRow, ReportSheet

LOST_ZEROS = (
    "An image has this accession number with leading zeros, which a spreadsheet may have removed. "
    "Import the RIS's own file, or format the column as text before opening it."
)


class RowOutcome(models.TextChoices):
    """The outcome of a row, in broad groups. The row's message gives the details."""

    PROBLEM = "problem", "Problem"
    MISMATCHED = "mismatched", "Wrong patient"
    UNREADABLE = "unreadable", "Unreadable"
    MATCHED = "matched", "Matched"
    WAITING = "waiting", "No image yet"
    REPEAT = "repeat", "Already here"
    IGNORED = "ignored", "Ignored"


TROUBLE = (RowOutcome.PROBLEM, RowOutcome.MISMATCHED, RowOutcome.UNREADABLE)
STORED = (RowOutcome.MATCHED, RowOutcome.WAITING, RowOutcome.MISMATCHED, RowOutcome.UNREADABLE)
_SELF_EXPLANATORY = (ReportOutcome.MATCHED, ReportOutcome.WAITING, ReportOutcome.REPEAT)
_GROUPS = {
    **{each: RowOutcome(each.value) for each in _SELF_EXPLANATORY},
    **dict.fromkeys((ReportOutcome.OTHER_PATIENT, ReportOutcome.SEVERAL_PATIENTS), RowOutcome.MISMATCHED),
    **dict.fromkeys((ReportOutcome.PRELIMINARY, ReportOutcome.OTHER_EXAMINATION), RowOutcome.IGNORED),
    ReportOutcome.NO_IDENTIFIER: RowOutcome.PROBLEM,
}


class RowResult(NamedTuple):
    """The outcome of one row. It reveals nothing about the report's text or the images."""

    number: int
    accession: str
    outcome: str
    message: str


def tally(results: Iterable[RowResult]) -> dict[str, int]:
    counts = Counter(each.outcome for each in results)
    return {outcome: counts[outcome] for outcome in RowOutcome.values}


def preview(sheet: ReportSheet) -> list[RowResult]:
    _refuse_lost_zeros(sheet.rows)
    return _results(sheet.rows, intake.preview(_reports(sheet.rows)))


def apply(user: User | None, sheet: ReportSheet) -> list[RowResult]:
    """Store the sheet's reports, without a preview."""
    record(user, sheet)
    return write(user, sheet)


def record(user: User | None, sheet: ReportSheet) -> None:
    """Record an import in the audit trail.

    Call this before the import starts, so that an interrupted import is recorded too.
    """
    audit.record(user, Action.IMPORTED_REPORTS, detail=f"Rows in the sheet: {len(sheet.rows):,}")


def write(user: User | None, sheet: ReportSheet, check: Callable[[], None] = lambda: None) -> list[RowResult]:
    """Store the reports in chunks, calling `check` before each chunk.

    Reports that are already stored are skipped.
    """
    _refuse_lost_zeros(sheet.rows)
    outcomes = []
    for chunk in chunked(_reports(sheet.rows), intake.REPORTS_AT_ONCE):
        check()
        outcomes += intake.receive(chunk, ReportRoute.SHEET, user)
    return _results(sheet.rows, outcomes)


def _reports(rows: Sequence[ReportRow]) -> list[IncomingReport]:
    return [report for row in rows for report in row.reports]


def _results(rows: Sequence[ReportRow], outcomes: Sequence[ReportOutcome]) -> list[RowResult]:
    remaining = iter(outcomes)
    return [
        RowResult(row.number, row.key, *_outcome(row, [next(remaining) for _ in row.reports])) for row in rows
    ]


def _outcome(row: ReportRow, outcomes: Sequence[ReportOutcome]) -> tuple[str, str]:
    if not outcomes:
        return (
            (RowOutcome.PROBLEM.value, row.problem) if row.problem else (RowOutcome.IGNORED.value, row.note)
        )
    # A report that is already here can have a new addendum.
    outcome = next((each for each in outcomes if each != ReportOutcome.REPEAT), ReportOutcome.REPEAT)
    message = "" if outcome in _SELF_EXPLANATORY else f"{outcome.label}."
    return _GROUPS.get(outcome, RowOutcome.UNREADABLE).value, message


def _refuse_lost_zeros(rows: Sequence[ReportRow]) -> None:
    """Refuse the rows whose accession number an image has only with leading zeros."""
    numeric = [row for row in rows if row.reports and row.key.isdecimal() and not row.reports[0].study_uids]
    if not (numbers := {row.key for row in numeric if not row.key.startswith("0")}):
        return
    # The database index is on the upper-cased accession number.
    cases = Case.objects.alias(in_capitals=Upper("accession")).order_by()
    padded = cases.filter(in_capitals__gte="0", in_capitals__lt="1").values_list("accession", flat=True)
    lost = numbers.intersection(each.lstrip("0") for each in padded.iterator())
    for chunk in chunked(list(lost), intake.REPORTS_AT_ONCE):
        lost -= set(cases.filter(in_capitals__in=chunk).values_list("accession", flat=True))
    for row in numeric:
        if row.key in lost:
            row.refuse(LOST_ZEROS)
