"""Decides which versions of a report count, whatever the order in which they arrived."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.utils import timezone

from classifier.models import RadiologyReport, ReportRoute
from classifier.radiology.incoming import ReportStatus
from classifier.sheets.dates import END_OF_DAY


def written_at(report: RadiologyReport) -> datetime:
    """Return the latest time at which the version can have been written."""
    stated = report.issued_at or report.sent_at or report.received_at
    # A sheet's date without a time stands for the end of that day, which may not have come yet.
    return min(stated, report.received_at) if report.route == ReportRoute.SHEET else stated


def _placed_at(report: RadiologyReport) -> datetime:
    """Return the time by which a version is put in order. A text with only a date comes first that day."""
    if report.route == ReportRoute.SHEET and report.issued_at and report.status != ReportStatus.WITHDRAWN:
        local = timezone.localtime(report.issued_at)
        if local.time() == END_OF_DAY:
            return local.replace(hour=0, minute=0, second=0, microsecond=0)
    return written_at(report)


def in_order(report: RadiologyReport) -> tuple[datetime, datetime, int]:
    return _placed_at(report), report.sent_at or report.received_at, report.pk


def _is_timed(report: RadiologyReport) -> bool:
    return bool(report.issued_at or report.sent_at)


def _follows(one: RadiologyReport, other: RadiologyReport) -> bool:
    """Return whether a version is known to be the later one. Some systems keep the first signing time."""
    if _placed_at(one) == _placed_at(other) and one.sent_at and other.sent_at:
        return one.sent_at > other.sent_at
    return _placed_at(one) > _placed_at(other)


def _is_copy(report: RadiologyReport, original: RadiologyReport) -> bool:
    """Return whether a sheet's row, or an untimed final report, only repeats a version with its text."""
    if report.route != ReportRoute.SHEET:
        return report.status == ReportStatus.FINAL and not _is_timed(report)
    # A correction that restores an earlier text is a version of its own.
    return report.status != ReportStatus.CORRECTED or (
        original.status == ReportStatus.CORRECTED
        and not (original.route == ReportRoute.SHEET and _is_timed(report))
    )


def _without_copies(texts: Iterable[RadiologyReport]) -> list[RadiologyReport]:
    kept: defaultdict[str, list[RadiologyReport]] = defaultdict(list)
    for report in sorted(texts, key=lambda it: (not _is_timed(it), it.route == ReportRoute.SHEET, it.pk)):
        if not (report.wording and any(_is_copy(report, each) for each in kept[report.wording])):
            kept[report.wording].append(report)
    return [report for alike in kept.values() for report in alike]


def _outlasts(report: RadiologyReport, withdrawal: RadiologyReport, texts: Sequence[RadiologyReport]) -> bool:
    """Return whether one of a study's `texts` is known to have been written after a withdrawal."""
    if not (_is_timed(report) and _is_timed(withdrawal)):
        # A withdrawal that had nothing to remove when it arrived has overtaken its report.
        return _placed_at(report) > withdrawal.received_at and any(each.pk < report.pk for each in texts)
    bears_first_signing_time = all(written_at(withdrawal) <= written_at(each) for each in texts)
    was_sent_later = withdrawal.sent_at and withdrawal.sent_at > (report.sent_at or _placed_at(report))
    if bears_first_signing_time and was_sent_later:
        return False
    if report.status == ReportStatus.FINAL:
        return _placed_at(report) > _placed_at(withdrawal)
    return _follows(report, withdrawal)


def _rank(report: RadiologyReport) -> tuple[object, ...]:
    """Rank the whole reports.

    A corrected report supersedes a final one whatever their times, because a sender may stamp a message
    with the time at which it sends it again. A PDF that is only a copy of a readable report ranks below it.
    """
    is_corrected, is_readable = report.status == ReportStatus.CORRECTED, not report.unreadable
    return is_corrected, is_corrected or is_readable, _placed_at(report), is_readable, in_order(report)


def counting(versions: Iterable[RadiologyReport]) -> list[RadiologyReport]:
    """Return the versions that count: the latest whole report, followed by the addenda to it."""
    withdrawals: list[RadiologyReport] = []
    texts: list[RadiologyReport] = []
    for each in versions:
        (withdrawals if each.status == ReportStatus.WITHDRAWN else texts).append(each)
    standing = [
        report
        for report in sorted(_without_copies(texts), key=in_order)
        if all(_outlasts(report, each, texts) for each in withdrawals)
    ]
    addenda = [each for each in standing if each.is_addendum]
    if not (whole := [each for each in standing if not each.is_addendum]):
        return addenda
    base = max(whole, key=_rank)

    def is_superseded(addendum: RadiologyReport) -> bool:
        is_revision = base.status == ReportStatus.CORRECTED or any(
            each.wording != base.wording and not _follows(each, addendum) for each in whole
        )
        return is_revision and _follows(base, addendum)

    return [base, *(each for each in addenda if not is_superseded(each))]
