"""A case's references, and the one place where its confirmed label is derived from them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from classifier.models import Action, Case, ConfirmedBy, Event, Read, Reference, User
from classifier.services.reading import exposure
from classifier.services.reading.rules import consensus_of
from classifier.services.shared import audit, events
from classifier.services.shared.locks import case_lock, fresh

Source = Reference.Source


class Statement(NamedTuple):
    """What one source says of a case. An empty label withdraws what it said."""

    case: Case
    source: str
    label: str
    confirmed_by: str = ConfirmedBy.IMPORT


def _replace(statements: Sequence[Statement], user: User | None = None) -> list[Statement]:
    """Returns those that say something new."""
    current = Reference.objects.current().filter(case__in=[each.case.pk for each in statements])
    said = {(each.case_id, each.source): each for each in current}
    changed, superseded = [], []
    for each in {(each.case.pk, each.source): each for each in statements}.values():
        old = said.get((each.case.pk, each.source))
        if ((old.label, old.confirmed_by) if old else ("", "")) != (each.label, each.confirmed_by):
            changed.append(each)
            superseded += [old.pk] if old else []
    Reference.objects.filter(pk__in=superseded).update(superseded_at=timezone.now())
    Reference.objects.bulk_create(Reference(**each._asdict(), user=user) for each in changed if each.label)
    return changed


def import_references(user: User | None, statements: Sequence[Statement]) -> None:
    """Under the lock, with fresh cases. Those that nobody has read are written together."""
    changed = _replace(statements, user)
    with_reads = set(
        Read.objects.filter(case__in=[each.case.pk for each in changed]).values_list("case", flat=True)
    )
    alike = defaultdict(list)
    for each in changed:
        if each.case.pk in with_reads:
            settle(each.case)
        else:
            alike[each.source, each.label].append(each.case.pk)
    for (source, label), keys in alike.items():
        since = Coalesce("confirmed_since", Value(timezone.now()))
        confirmed = {"confirmed_label": label, "confirmed_by": ConfirmedBy.IMPORT, "confirmed_since": since}
        Case.objects.filter(pk__in=keys).update(**({"pcr": label} if source == Source.PCR else confirmed))
    labelled = (each.case for each in changed if each.source == Source.IMPORT)
    events.announce(Event.Kind.CONFIRMED, [case.uuid for case in labelled if case.pk not in with_reads])
    audit.record_each(user, Action.IMPORTED, [each.case for each in changed])


@case_lock()
def import_reference(user: User | None, case: Case, source: str, label: str) -> None:
    import_references(user, [Statement(fresh(case), source, label)])


def import_label(user: User | None, case: Case, label: str) -> None:
    import_reference(user, case, Source.IMPORT, label)


def settle(case: Case) -> None:
    """Under the lock: brings the case's summary of its reads and references up to date.

    Reviewers decide. An import confirms a case that nobody had answered, until they have decided.
    """
    reads = list(case.reads.filter(undone=False))
    current = [read for read in reads if read.superseded_at is None]
    required = case.reads_required or 1
    label, confirmed_by, case.disputed = consensus_of(current, required)
    _replace([Statement(case, Source.READING, label, confirmed_by)])

    references = {each.source: each for each in case.references.current()}
    confirmed, imported = references.get(Source.READING), references.get(Source.IMPORT)
    if imported and not (
        confirmed or case.disputed or any(r.created_at < imported.created_at for r in current)
    ):
        confirmed = imported
    if case.confirmed_since and not confirmed:
        exposure.keep_witnesses(case)
    if confirmed and confirmed.label != case.confirmed_label:
        events.announce(Event.Kind.CONFIRMED, [case.uuid])
    case.confirmed_label, case.confirmed_by = (
        (confirmed.label, confirmed.confirmed_by) if confirmed else ("", "")
    )
    case.confirmed_since = (case.confirmed_since or timezone.now()) if confirmed else None
    case.pcr = references[Source.PCR].label if Source.PCR in references else ""

    case.readers = sum(read.kind == Read.Kind.READ for read in current)
    last_blind = sorted({read.reviewer_id: read for read in reads if read.blind}.values(), key=lambda r: r.pk)
    case.blind_label = consensus_of(last_blind, required).label
    independent = [read.label for read in last_blind if read.kind == Read.Kind.READ]
    case.first_blind_answer, case.second_blind_answer = [*independent, "", ""][:2]
    case.save()


@dataclass(frozen=True)
class ImportedLabel:
    """An import, in the shape of a read."""

    label: str
    reviewer: User | None
    created_at: datetime
    superseded_at: datetime | None
    kind = ConfirmedBy.IMPORT
    note = ""
    blind = undone = False


def history(case: Case) -> list[Read | ImportedLabel]:
    """Its reads and imported labels, once disclosed. An adjudicator sees the disputed reads."""
    reads = case.reads.select_related("reviewer")
    if not case.disclosed:
        return list(reads.current()) if case.disputed else []
    imports = case.references.filter(source=Source.IMPORT).select_related("user")
    entries: list[Read | ImportedLabel] = [
        *reads,
        *(ImportedLabel(each.label, each.user, each.created_at, each.superseded_at) for each in imports),
    ]
    return sorted(entries, key=lambda entry: entry.created_at)
