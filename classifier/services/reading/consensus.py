"""How a case's reads become its confirmed label."""

from collections.abc import Sequence
from typing import NamedTuple

from django.utils import timezone

from classifier.models import Case, Read, Source


class Consensus(NamedTuple):
    label: str = ""
    source: str = ""
    disputed: bool = False


def consensus_of(reads: Sequence[Read], required: int) -> Consensus:
    """`reads` are in order of time, one for each reviewer at most."""
    decisive = [read for read in reads if required == 1 or read.kind != Read.Kind.READ]
    if decisive:
        return Consensus(decisive[-1].label, decisive[-1].kind)
    if len(reads) < required:
        return Consensus()
    if len({read.label for read in reads}) > 1:
        return Consensus(disputed=True)
    return Consensus(reads[0].label, Source.AGREEMENT)


def settle(case: Case) -> None:
    """Brings the case's summary of its reads up to date. The caller holds the row's lock."""
    reads = list(case.reads.filter(undone=False))
    current = [read for read in reads if read.superseded_at is None]
    last_blind = sorted({read.reviewer_id: read for read in reads if read.blind}.values(), key=lambda r: r.pk)
    required = case.reads_required or 1

    case.confirmed_label, case.confirmed_by, case.disputed = consensus_of(current, required)
    if case.confirmed_label and not case.first_confirmed_at:
        case.first_confirmed_at = timezone.now()
    case.readers = sum(read.kind == Read.Kind.READ for read in current)
    case.blind_label = consensus_of(last_blind, required).label
    independent = [read.label for read in last_blind if read.kind == Read.Kind.READ]
    case.first_blind_answer, case.second_blind_answer = [*independent, "", ""][:2]
    case.save()
