"""Shows a reviewer a case's report and its extracted labels, and saves the reviewer's corrections."""

from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from classifier.labels import ABSENT, PRESENT, UNCERTAIN
from classifier.models import Action, Case, Finding, LabelCorrection, RadiologyReport, User
from classifier.services import blinding
from classifier.services.radiology import extraction, matching, precedence, versions
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

SUPERSEDED = "Nothing was saved, because this report has changed since you opened it. Read it again."
# A sentence that gives labels to several findings is highlighted as the first of these among them.
PROMINENCE = (PRESENT, UNCERTAIN, ABSENT)


class Passage(NamedTuple):
    """A section of a report's text. `label` is set if the label of any finding was extracted from it."""

    text: str
    label: str = ""
    explanation: str = ""


@dataclass(frozen=True)
class Version:
    report: RadiologyReport
    passages: list[Passage]

    @property
    def written_at(self) -> datetime:
        return precedence.written_at(self.report)

    @property
    def day(self) -> date | None:
        """Return the signing date if the version came from a sheet that gave no time of day, or else None."""
        signed = self.report.issued_at
        return timezone.localdate(signed) if signed and precedence.has_only_a_date(self.report) else None


@dataclass(frozen=True)
class Row:
    finding: Finding
    label: str = ""
    sentence: str = ""
    is_mentioned: bool = False
    correction: LabelCorrection | None = None
    decided_in: RadiologyReport | None = None


@dataclass(frozen=True)
class Shown:
    case: Case
    current: list[Version]
    """The latest complete report, followed by its addenda. It is empty if the report was withdrawn."""
    earlier: list[Version]
    """The versions that no longer count, and any withdrawals, newest first."""
    rows: list[Row]

    @property
    def latest(self) -> RadiologyReport | None:
        return self.current[-1].report if self.current else None

    @property
    def labels(self) -> dict[str, str]:
        return {row.finding.code: row.label for row in self.rows if row.label}

    @property
    def mismatched_versions(self) -> int:
        """Return how many versions for this study were not matched because of a patient mismatch."""
        keys = matching.study_keys([self.case.accession], [self.case.study_uid])
        return (matching.mismatched() & matching.reports_with(keys)).count()

    @property
    def follows_our_result(self) -> bool:
        """Return whether the radiologist may have seen the model's result in the PACS."""
        sent_at = self.case.sent_at
        return bool(sent_at and any(sent_at <= precedence.written_at(each.report) for each in self.current))


def show(user: User, case: Case) -> Shown | None:
    """Return the case's report, or None if it has none. Raise `Blinded` if the user may not see it."""
    if not (stored := list(case.radiology_reports.all())):
        return None
    blinding.disclose_radiology_report(user, case)
    current = precedence.counting(stored)
    corrections = LabelCorrection.objects.filter(report__in=stored).select_related("user", "report")
    decided = versions.decisions(current, corrections)
    rows = [_row(each, decided.get(each.code)) for each in Finding.objects.all()] if current else []
    earlier = sorted(set(stored) - set(current), key=precedence.in_order, reverse=True)
    return Shown(
        case,
        [Version(each, _passages(each, rows)) for each in current],
        [Version(each, [Passage(each.text)]) for each in earlier],
        rows,
    )


def try_text(text: str) -> list[Row]:
    """Return the labels that a report with this text would give. Nothing is stored."""
    extraction.read([report := RadiologyReport(text=text)])
    decided = versions.decisions([report], ())
    return [_row(each, decided[each.code]) for each in Finding.objects.all() if each.code in decided]


def _row(finding: Finding, decision: versions.Decision | None) -> Row:
    if decision is None:
        return Row(finding)
    span = decision.report.sentences.get(finding.code)
    sentence = " ".join(decision.report.text[slice(*span)].split()) if span else ""
    return Row(finding, decision.label, sentence, bool(span), decision.correction, decision.report)


def _passages(report: RadiologyReport, rows: list[Row]) -> list[Passage]:
    """Split the report's text into passages, at the boundaries of the sentences that gave a label."""
    marked = [
        (range(*report.sentences[row.finding.code]), row)
        for row in rows
        if row.is_mentioned and row.label and row.decided_in == report
    ]
    edges = {0, len(report.text), *(edge for span, _ in marked for edge in (span.start, span.stop))}
    passages = []
    for start, end in pairwise(sorted(edges)) if report.text else ():
        here = [row for span, row in marked if start in span]
        label = min((row.label for row in here), key=PROMINENCE.index, default="")
        explanation = "; ".join(f"{row.finding}: {row.label}" for row in here)
        passages.append(Passage(report.text[start:end], label, explanation))
    return passages


@case_lock()
def correct(user: User, case: Case, version: UUID, finding: Finding, label: str) -> None:
    """Save a reviewer's correction to the report's label for a finding.

    `version` identifies the report version that they read. Raise `Refusal` if it is no longer the latest.
    """
    shown = show(user, fresh(case))
    if not (shown and shown.latest and shown.latest.uuid == version):
        raise Refusal(SUPERSEDED)
    if shown.labels.get(finding.code, "") != label:
        # A correction is attached to one version, and stops applying when that version is superseded.
        counted = [each.report for each in shown.current]
        readable_from = next((each for each in reversed(counted) if each.unreadable), counted[0])
        corrected = next(row.decided_in for row in shown.rows if row.finding == finding) or readable_from
        corrected.corrections.create(finding=finding, label=label, user=user)
        versions.derive(list(corrected.cases.values_list("pk", flat=True)))
        audit.record(user, Action.CORRECTED_LABEL, case)
