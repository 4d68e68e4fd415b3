"""Rules for when reads confirm a label, when they are in dispute, and when a read is an adjudication."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from classifier.labels import ABSENT, NORMAL, PRESENT, UNREADABLE
from classifier.models import BaseRead, Case, ConfirmedBy, Finding, Read
from classifier.services.shared.errors import Refusal

PARTY = "You are one of the readers who disagree, so a third reviewer decides this case."
# The reading room has one key for each finding.
MOST_FINDINGS = 16


class Opinion(NamedTuple):
    """A label, and a `Presence` for each finding that was asked about."""

    label: str
    findings: Mapping[str, str]

    @classmethod
    def of(cls, read: BaseRead) -> "Opinion":
        return cls(read.label, read.findings)

    @classmethod
    def given(cls, label: str, marks: Mapping[str, bool]) -> "Opinion":
        """Build a reader's opinion from whether they marked each finding that they were asked about."""
        marked = [code for code in marks if marks[code]]
        if marked and label in (NORMAL, UNREADABLE):
            names = " and ".join(finding.name for finding in Finding.objects.filter(code__in=marked))
            raise Refusal(
                f"You marked {names}, so the image cannot be {label}. Change your answer or remove the mark."
            )
        unmarked = UNREADABLE if label == UNREADABLE else ABSENT
        return cls(label, {code: PRESENT if marks[code] else unmarked for code in marks})

    def agrees_with(self, other: "Opinion") -> bool:
        shared = self.findings.keys() & other.findings.keys()
        return self.label == other.label and all(
            self.findings[code] == other.findings[code] for code in shared
        )


def kind_of_answer(
    case: Case, opinion: Opinion, own: Read | None, others: Sequence[Read], is_blind: bool
) -> str:
    """Return whether a routine answer is a read, or an adjudication that overrules others."""
    if case.disputed:
        if own and Opinion.of(own) != opinion and not is_blind:
            raise Refusal(PARTY)
        return Read.Kind.READ if own else Read.Kind.ADJUDICATION
    if own and own.kind == Read.Kind.ADJUDICATION and case.confirmed_label == opinion.label == own.label:
        return Read.Kind.ADJUDICATION  # Editing the note must not cancel the adjudication.
    by_readers = case.findings.exclude(confirmed_by__in=["", ConfirmedBy.IMPORT])
    confirmed = Opinion(case.confirmed_label, dict(by_readers.values_list("finding", "confirmed_label")))
    if not case.confirmed_label or opinion.agrees_with(confirmed):
        return Read.Kind.READ
    corrects = case.reads_required == 1 and not others and case.confirmed_by != ConfirmedBy.ADJUDICATION
    return Read.Kind.READ if corrects else Read.Kind.ADJUDICATION


class Consensus(NamedTuple):
    label: str = ""
    confirmed_by: str = ""
    disputed: bool = False


def _fits(presence: str, label: str) -> bool:
    return (presence == UNREADABLE) == (label == UNREADABLE) and (presence, label) != (PRESENT, NORMAL)


def consensus_of(reads: Sequence[BaseRead], required: int, finding: str | None = None) -> Consensus:
    """Return the answer that the reads confirm, for the case's label or for one finding.

    The reads must be in time order, with at most one per reviewer. If more than one read is required and the
    readers differ about anything, the case is disputed and nothing is confirmed until it is adjudicated.
    """
    is_adjudicated = any(read.kind == Read.Kind.ADJUDICATION for read in reads)
    pairs = combinations(map(Opinion.of, reads), 2)
    if 1 < required <= len(reads) and not is_adjudicated and not all(a.agrees_with(b) for a, b in pairs):
        return Consensus(disputed=True)
    answers = [
        (read.kind, read.findings[finding] if finding else read.label)
        for read in reads
        if not finding or finding in read.findings
    ]
    if finding and is_adjudicated:  # Ignore answers that contradict the adjudicated label.
        label = consensus_of(reads, required).label
        answers = [(kind, answer) for kind, answer in answers if _fits(answer, label)]
    if decisions := [answer for kind, answer in answers if kind == Read.Kind.ADJUDICATION]:
        return Consensus(decisions[-1], ConfirmedBy.ADJUDICATION)
    if len(answers) < required or (required > 1 and len(set(answers)) > 1):
        return Consensus()
    return Consensus(answers[-1][1], ConfirmedBy.READ if required == 1 else ConfirmedBy.AGREEMENT)
