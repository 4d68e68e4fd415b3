"""What an answer does to a case, and what a case's answers add up to. docs/user-guide.md has the table."""

from collections.abc import Sequence
from typing import NamedTuple

from classifier.models import Answered, Case, ConfirmedBy, Read
from classifier.services.shared.errors import Refusal

PARTY = "You are one of the readers who disagree, so a third reviewer decides this case."


def kind_of_answer(case: Case, label: str, own: Read | None, others: Sequence[Read], is_blind: bool) -> str:
    if case.disputed:
        if own and own.label != label and not is_blind:
            raise Refusal(PARTY)
        return Read.Kind.READ if own else Read.Kind.ADJUDICATION
    if own and own.kind == Read.Kind.ADJUDICATION and case.confirmed_label == label == own.label:
        return Read.Kind.ADJUDICATION  # A new note must not withdraw the decision.
    if case.confirmed_label in ("", label):
        return Read.Kind.READ
    corrects = case.reads_required == 1 and not others and case.confirmed_by != ConfirmedBy.ADJUDICATION
    return Read.Kind.READ if corrects else Read.Kind.ADJUDICATION


class Consensus(NamedTuple):
    label: str = ""
    confirmed_by: str = ""
    disputed: bool = False


def consensus_of(reads: Sequence[Answered], required: int) -> Consensus:
    """`reads` are in order of time, one for each reviewer at most."""
    if adjudications := [read for read in reads if read.kind == Read.Kind.ADJUDICATION]:
        return Consensus(adjudications[-1].label, ConfirmedBy.ADJUDICATION)
    if len(reads) < required:
        return Consensus()
    if required == 1:
        return Consensus(reads[-1].label, ConfirmedBy.READ)
    if len({read.label for read in reads}) > 1:
        return Consensus(disputed=True)
    return Consensus(reads[0].label, ConfirmedBy.AGREEMENT)
