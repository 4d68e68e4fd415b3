"""What reviewers' answers add up to."""

from collections.abc import Sequence
from typing import NamedTuple

from classifier.models import ConfirmedBy, Read


class Consensus(NamedTuple):
    label: str = ""
    confirmed_by: str = ""
    disputed: bool = False


def consensus_of(reads: Sequence[Read], required: int) -> Consensus:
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
