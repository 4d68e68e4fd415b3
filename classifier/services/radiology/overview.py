"""Counts a site's radiology reports by outcome, and lists those that need an admin's attention."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from classifier.models import Case, CaseReport, RadiologyReport, ReportOutcome, ReportRoute, ReportTally, User
from classifier.services import blinding
from classifier.services.radiology import extraction, matching, removal
from classifier.services.shared.counting import Count, count


@dataclass(frozen=True)
class Totals:
    images: Count
    """The images that have a report."""
    without_labels: Count
    """The images whose report gives no label at all."""
    waiting: Count
    mismatched: Count
    to_read_again: Count


@dataclass(frozen=True)
class Mismatch:
    report: RadiologyReport
    cases: list[Case]
    """The cases that have the report's accession number or study UID."""

    @property
    def discarded_at(self) -> datetime | None:
        since = self.report.unmatched_since
        return since and since + removal.UNMATCHED_KEPT


def totals() -> Totals:
    unmatched = RadiologyReport.objects.filter(unmatched_since__isnull=False)
    return Totals(
        images=Count(CaseReport.objects.count()),
        without_labels=count(CaseReport.objects.filter(labels={})),
        waiting=Count(unmatched.filter(match=ReportOutcome.WAITING).count()),
        mismatched=Count(matching.mismatched().count()),
        to_read_again=count(extraction.outdated()),
    )


def arrivals() -> dict[ReportOutcome, dict[str, int]]:
    """Return how often each outcome has occurred, by route. Outcomes that never have are left out."""
    found: defaultdict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(ReportRoute.values, 0))
    for outcome, route, times in ReportTally.objects.values_list("outcome", "route", "count"):
        found[outcome][route] = times
    return {outcome: found[outcome] for outcome in ReportOutcome if outcome in found}


def with_their_cases(user: User, mismatched: Sequence[RadiologyReport]) -> list[Mismatch]:
    matches = matching.find(mismatched)
    cases = blinding.visible_cases(user).in_bulk([key for match in matches for key in match.cases])
    return [
        Mismatch(report, [cases[key] for key in match.cases if key in cases])
        for report, match in zip(mismatched, matches, strict=True)
    ]
