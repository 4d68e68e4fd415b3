"""Combines the versions of a case's report into one set of labels, regardless of their arrival order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from django.db.models import F
from more_itertools import chunked

from classifier.models import Case, CaseReport, LabelCorrection, RadiologyReport
from classifier.services.radiology.precedence import counting, written_at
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
    """The label that applies to one finding, and the report version or correction that it comes from."""

    label: str
    report: RadiologyReport
    correction: LabelCorrection | None = None


def extracted_from(versions: Sequence[RadiologyReport]) -> dict[str, str]:
    """Return the labels extracted from these versions, ignoring reviewers' corrections."""
    return {code: each.label for code, each in decisions(versions, ()).items()}


def decisions(
    versions: Sequence[RadiologyReport], corrections: Iterable[LabelCorrection]
) -> dict[str, Decision]:
    """Return the label that applies to each finding.

    `versions` are the versions in effect, and `corrections` must be in chronological order.
    """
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
    """Update these cases' report labels. The caller must hold the case lock."""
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
