"""Derives what the versions of a case's report add up to, whatever the order in which they arrived."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import F
from more_itertools import chunked

from classifier.models import Case, CaseReport, LabelCorrection, RadiologyReport, ReportRoute
from classifier.radiology.incoming import ReportStatus
from classifier.services.shared import changes

CASES_AT_ONCE = 500
DECIDING = (
    "wording",
    "route",
    "status",
    "received_at",
    "issued_at",
    "sent_at",
    "is_addendum",
    "unreadable",
    "extracted",
)
Link = RadiologyReport.cases.through


class Decision(NamedTuple):
    """What counts for one finding, and where it comes from."""

    label: str
    report: RadiologyReport
    correction: LabelCorrection | None = None


def written_at(report: RadiologyReport) -> datetime:
    """Return when the version was signed or, if its sender did not say, the next best upper bound."""
    stated = report.issued_at or report.sent_at or report.received_at
    # A sheet's date without a time stands for the end of that day, which may not have come yet.
    return min(stated, report.received_at) if report.route == ReportRoute.SHEET else stated


def in_order(report: RadiologyReport) -> tuple[datetime, datetime, int]:
    return written_at(report), report.sent_at or report.received_at, report.pk


def _is_timed(report: RadiologyReport) -> bool:
    return bool(report.issued_at or report.sent_at)


def _without_copies(versions: Iterable[RadiologyReport]) -> list[RadiologyReport]:
    """Leave out a sheet's row, or an untimed final report, that repeats the text of another version."""
    kept: list[RadiologyReport] = []
    seen: set[str] = set()
    for each in sorted(versions, key=lambda it: (not _is_timed(it), it.route == ReportRoute.SHEET, it.pk)):
        is_untimed_final = each.status == ReportStatus.FINAL and not _is_timed(each)
        is_from_sheet = each.route == ReportRoute.SHEET and each.status != ReportStatus.CORRECTED
        if not (each.wording and each.wording in seen and (is_untimed_final or is_from_sheet)):
            kept.append(each)
            seen.add(each.wording)
    return kept


def _not_withdrawn(ordered: Sequence[RadiologyReport]) -> list[RadiologyReport]:
    """Return the versions that are known to have been written after every withdrawal."""
    texts = [each for each in ordered if each.status != ReportStatus.WITHDRAWN]
    withdrawals = [each for each in ordered if each.status == ReportStatus.WITHDRAWN]
    first_to_arrive = min((each.pk for each in texts), default=None)

    def outlasts(report: RadiologyReport, withdrawal: RadiologyReport) -> bool:
        if not (_is_timed(report) and _is_timed(withdrawal)):
            # A withdrawal that had nothing to remove when it arrived has overtaken its report.
            return written_at(report) > withdrawal.received_at and report.pk != first_to_arrive
        if report.status == ReportStatus.FINAL:
            return written_at(report) > written_at(withdrawal)
        return _follows(report, withdrawal)

    return [report for report in texts if all(outlasts(report, each) for each in withdrawals)]


def _follows(one: RadiologyReport, other: RadiologyReport) -> bool:
    """Return whether a version is known to be the later one. Some systems keep the first signing time."""
    if written_at(one) == written_at(other) and one.sent_at and other.sent_at:
        return one.sent_at > other.sent_at
    return written_at(one) > written_at(other)


def _precedence(report: RadiologyReport) -> tuple[object, ...]:
    """Rank the whole reports.

    A corrected report supersedes a final one whatever their times, because a sender may stamp a message
    with the time at which it sends it again. A PDF that is only a copy of a readable report ranks below it.
    """
    is_corrected, is_readable = report.status == ReportStatus.CORRECTED, not report.unreadable
    return is_corrected, is_corrected or is_readable, written_at(report), is_readable, in_order(report)


def counting(versions: Iterable[RadiologyReport]) -> list[RadiologyReport]:
    """Return the versions that count: the latest whole report, followed by the addenda to it."""
    standing = _not_withdrawn(sorted(_without_copies(versions), key=in_order))
    addenda = [each for each in standing if each.is_addendum]
    if not (whole := [each for each in standing if not each.is_addendum]):
        return addenda
    base = max(whole, key=_precedence)
    if base.status == ReportStatus.CORRECTED:
        addenda = [each for each in addenda if not _follows(base, each)]
    return [base, *addenda]


def extracted_from(versions: Sequence[RadiologyReport]) -> dict[str, str]:
    """Return the labels that the rules alone give for the versions that count."""
    return {code: each.label for code, each in decisions(versions, ()).items()}


def decisions(
    versions: Sequence[RadiologyReport], corrections: Iterable[LabelCorrection]
) -> dict[str, Decision]:
    """Return the decision on each finding, given the versions that count and corrections in order of time."""
    decided: dict[str, Decision] = {}
    corrections = list(corrections)
    for report in versions:
        if report.unreadable:  # An addendum that cannot be read may have changed any finding.
            decided.clear()
        decided |= {code: Decision(label, report) for code, label in report.extracted.items()}
        for each in corrections:
            # A correction holds for every version that has the same text.
            if each.report_id == report.pk or (report.wording and each.report.wording == report.wording):
                decided[each.finding_id] = Decision(each.label, report, each)
    return decided


def derive(case_keys: Collection[int]) -> None:
    """Bring these cases' report labels up to date. It needs the case lock."""
    for chunk in chunked(case_keys, CASES_AT_ONCE):
        versions, corrections = defaultdict(list), defaultdict(list)
        reports = RadiologyReport.objects.filter(cases__in=chunk).annotate(case=F("cases"))
        for report in reports.only(*DECIDING):
            versions[report.case].append(report)
        keys = {report.pk for theirs in versions.values() for report in theirs}
        for correction in LabelCorrection.objects.filter(report__in=keys).select_related("report"):
            corrections[correction.report_id].append(correction)

        before = CaseReport.objects.in_bulk(chunk)
        now = {case: _summary(case, theirs, corrections) for case, theirs in versions.items()}
        if changed := [case for case in chunk if _content(now.get(case)) != _content(before.get(case))]:
            if outdated := [case for case in changed if case in before]:
                CaseReport.objects.filter(case__in=outdated).delete()
            CaseReport.objects.bulk_create(filter(None, map(now.get, changed)))
            changes.note(Case.objects.filter(pk__in=changed).only("uuid", "date"))


def _summary(
    case: int, versions: Sequence[RadiologyReport], corrections: Mapping[int, list[LabelCorrection]]
) -> CaseReport | None:
    if not (current := counting(versions)):
        return None
    theirs = (each for report in versions for each in corrections[report.pk])
    decided = decisions(current, sorted(theirs, key=lambda each: each.pk))
    return CaseReport(
        case_id=case,
        report_id=current[-1].pk,
        written_at=max(map(written_at, current)),
        labels={code: each.label for code, each in decided.items() if each.label},
    )


def _content(summary: CaseReport | None) -> tuple[object, ...]:
    return (summary.report_id, summary.written_at, summary.labels) if summary else ()
