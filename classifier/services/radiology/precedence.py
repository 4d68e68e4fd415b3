"""Decides which versions of a report count, whatever the order in which they arrived."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from datetime import datetime, timedelta

from django.utils import timezone

from classifier.models import RadiologyReport, ReportRoute
from classifier.radiology.incoming import ReportStatus
from classifier.sheets.dates import END_OF_DAY


def _stated(report: RadiologyReport) -> datetime:
    return report.issued_at or report.sent_at or report.received_at


def written_at(report: RadiologyReport) -> datetime:
    """Return the latest time at which the version can have been written."""
    if report.route != ReportRoute.SHEET:
        return _stated(report)
    # A sheet's date without a time stands for the end of that day, which may not have come yet.
    return min(report.issued_at or report.received_at, report.received_at)


def has_only_a_date(report: RadiologyReport) -> bool:
    if report.route != ReportRoute.SHEET or not _is_timed(report):
        return False
    return timezone.localtime(_stated(report)).time() == END_OF_DAY


def _placed_at(report: RadiologyReport) -> datetime:
    """Return the time by which this version of a report is ordered among the others.

    A report that has only a date sorts at the start of that day, unless it is a withdrawal.
    """
    if has_only_a_date(report) and report.status != ReportStatus.WITHDRAWN:
        return timezone.localtime(_stated(report)).replace(hour=0, minute=0, second=0, microsecond=0)
    return min(_stated(report), written_at(report))


def in_order(report: RadiologyReport) -> tuple[datetime, datetime, int]:
    return _placed_at(report), report.sent_at or report.received_at, report.pk


def _is_timed(report: RadiologyReport) -> bool:
    return bool(report.issued_at or report.sent_at)


def _message_time(report: RadiologyReport) -> datetime | None:
    return None if report.route == ReportRoute.SHEET else report.sent_at


def _follows(one: RadiologyReport, other: RadiologyReport) -> bool:
    """Return whether `one` was written after `other`.

    Some systems give every version the original signing time, so ties are broken by the times of the
    messages. If those are missing, neither version follows the other.
    """
    ones, others = _message_time(one), _message_time(other)
    if _placed_at(one) == _placed_at(other) and ones and others:
        return ones > others
    return _placed_at(one) > _placed_at(other)


def _is_copy(report: RadiologyReport, original: RadiologyReport) -> bool:
    """Return whether `report`, which has the same wording as `original`, is merely a duplicate of it.

    It is a new version if it has a different signing time, or has the status "corrected" while the original
    does not. A correction or addendum that arrived in its own message is also new, because it may restore an
    earlier text.
    """
    if report.status == ReportStatus.CORRECTED and original.status != ReportStatus.CORRECTED:
        return False
    if report.status != ReportStatus.FINAL and _message_time(report):
        return False
    return not report.issued_at or _placed_at(report) <= _stated(original) <= report.issued_at


def _originality(report: RadiologyReport) -> tuple[object, ...]:
    """Return a sort key for versions with the same wording.

    The version with the most reliable time sorts first, and is treated as the original.
    """
    if not _is_timed(report):
        return True, report.pk
    vagueness = report.route == ReportRoute.SHEET, not report.issued_at, has_only_a_date(report)
    return False, vagueness, not report.sent_at, report.sent_at, report.pk


def _without_copies(texts: Iterable[RadiologyReport]) -> list[RadiologyReport]:
    kept: defaultdict[str, list[RadiologyReport]] = defaultdict(list)
    for report in sorted(texts, key=_originality):
        if not (report.wording and any(_is_copy(report, each) for each in kept[report.wording])):
            kept[report.wording].append(report)
    return [report for alike in kept.values() for report in alike]


def _dates_learnt_later(versions: Sequence[RadiologyReport]) -> dict[int, datetime]:
    """Return the times of reports that arrived first without a time and later with one, by primary key."""
    texts = [each for each in versions if each.status != ReportStatus.WITHDRAWN]
    timed = [each for each in texts if _is_timed(each) and each.wording]
    learnt = {}
    for report in _without_copies(each for each in texts if not _is_timed(each)):
        originals = [each for each in timed if each.wording == report.wording and _is_copy(report, each)]
        # Skip the first text. Only a withdrawal can precede it, and that withdrawal arrived out of order.
        if report != texts[0] and originals and originals[0].pk > report.pk:
            learnt[report.pk] = _placed_at(originals[0])
    return learnt


def _backdated(versions: Sequence[RadiologyReport]) -> list[RadiologyReport]:
    """Return the versions, with arrival times adjusted to keep the undated ones in their order of arrival.

    An undated version is sorted by its arrival time, which is usually long after it was written. If a newer
    version later receives its real date, the undated one would wrongly sort after it. The undated version is
    therefore replaced by an unsaved copy with an earlier arrival time.
    """
    learnt, limit, result = _dates_learnt_later(versions), None, []
    for version in reversed(versions):
        if known := learnt.get(version.pk):
            limit = min(known, limit or known)
        elif limit and not _is_timed(version) and version.received_at >= limit:
            version = copy(version)
            version.received_at = limit = limit - timedelta(microseconds=1)
        result.append(version)
    return result


def _outlasts(report: RadiologyReport, withdrawal: RadiologyReport, texts: Sequence[RadiologyReport]) -> bool:
    """Return whether `report`, one of the study's `texts`, is known to be later than the withdrawal."""
    if not (_is_timed(report) and _is_timed(withdrawal)):
        # A withdrawal that arrived before any report came out of order, and applies to the first report.
        return _placed_at(report) > withdrawal.received_at and any(each.pk < report.pk for each in texts)
    bears_first_signing_time = all(written_at(withdrawal) <= written_at(each) for each in texts)
    was_sent_later = withdrawal.sent_at and withdrawal.sent_at > (report.sent_at or _placed_at(report))
    if bears_first_signing_time and was_sent_later:
        return False
    if report.status == ReportStatus.FINAL:
        return _placed_at(report) > _placed_at(withdrawal)
    return _follows(report, withdrawal)


def _rank(report: RadiologyReport) -> tuple[object, ...]:
    """Return a sort key for complete reports (not addenda). The highest ranking report is the one used.

    A corrected report outranks a final one regardless of their times, because a sender may put the current
    time on a message that it resends. A PDF copy of a readable report ranks below that report.
    """
    is_corrected, is_readable = report.status == ReportStatus.CORRECTED, not report.unreadable
    return is_corrected, is_corrected or is_readable, _placed_at(report), is_readable, in_order(report)


def _is_superseded(
    addendum: RadiologyReport, base: RadiologyReport, whole: Sequence[RadiologyReport]
) -> bool:
    """Return whether the addendum is superseded because `base` is a later revision of the report.

    `base` is the highest ranking of the complete reports in `whole`.
    """
    if not _follows(base, addendum):
        return False
    # A sheet may give a time for the report, and only that day's date for its addendum.
    if base.route == addendum.route == ReportRoute.SHEET and _placed_at(base) <= _stated(addendum):
        return False
    added_to = max((each for each in whole if not _follows(each, addendum)), key=_rank, default=None)
    # A RIS exports a report as corrected once it has an addendum, even though its text has not changed.
    is_exported = ReportRoute.SHEET in (base.route, addendum.route) and not base.unreadable
    if added_to and (base.status != ReportStatus.CORRECTED or is_exported):
        return base.wording != added_to.wording
    return base.status == ReportStatus.CORRECTED


def _in_order_of_effect(addendum: RadiologyReport) -> tuple[object, ...]:
    """Return a sort key for addenda. An undated addendum sorts after those written before it arrived."""
    return _placed_at(addendum) if addendum.issued_at else written_at(addendum), in_order(addendum)


def counting(versions: Iterable[RadiologyReport]) -> list[RadiologyReport]:
    """Return the versions in effect: the latest complete report, followed by its addenda."""
    stored = {each.pk: each for each in sorted(versions, key=lambda it: it.pk)}
    withdrawals: list[RadiologyReport] = []
    texts: list[RadiologyReport] = []
    for each in _backdated(list(stored.values())):
        (withdrawals if each.status == ReportStatus.WITHDRAWN else texts).append(each)
    standing = [
        report
        for report in sorted(_without_copies(texts), key=in_order)
        if all(_outlasts(report, each, texts) for each in withdrawals)
    ]
    # Of the addenda that have the same text, only the last is kept.
    last = {each.wording or each.pk: each for each in standing if each.is_addendum}
    current = sorted(last.values(), key=_in_order_of_effect)
    if whole := [each for each in standing if not each.is_addendum]:
        base = max(whole, key=_rank)
        # Include dated duplicates, because their dates show which text an addendum was added to.
        whole += (each for each in texts if each.wording == base.wording and each.issued_at)
        current = [base, *(each for each in current if not _is_superseded(each, base, whole))]
    return [stored[each.pk] for each in current]
