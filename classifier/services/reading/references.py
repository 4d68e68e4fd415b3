"""A case's references, and the one place where its confirmed label is derived from them."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from classifier.models import Action, Case, ConfirmedBy, Read, Reference, User
from classifier.services.reading import exposure
from classifier.services.reading.rules import consensus_of
from classifier.services.shared import audit
from classifier.services.shared.locks import case_lock, fresh

Source = Reference.Source


def _replace(case: Case, source: str, label: str, confirmed_by: str, user: User | None = None) -> bool:
    """Whether the source now says something else. An empty label withdraws what it said."""
    current = case.references.current().filter(source=source)
    if (current.values_list("label", "confirmed_by").first() or ("", "")) == (label, confirmed_by):
        return False
    current.update(superseded_at=timezone.now())
    if label:
        case.references.create(source=source, label=label, confirmed_by=confirmed_by, user=user)
    return True


@case_lock()
def import_reference(user: User | None, case: Case, source: str, label: str) -> None:
    case = fresh(case)
    if _replace(case, source, label, ConfirmedBy.IMPORT, user):
        if source == Source.PCR:
            Case.objects.filter(pk=case.pk).update(pcr=label)
        else:
            settle(case)
        audit.record(user, Action.IMPORTED, case)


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
    _replace(case, Source.READING, label, confirmed_by)

    references = {each.source: each for each in case.references.current()}
    confirmed, imported = references.get(Source.READING), references.get(Source.IMPORT)
    if imported and not (
        confirmed or case.disputed or any(r.created_at < imported.created_at for r in current)
    ):
        confirmed = imported
    if case.confirmed_since and not confirmed:
        exposure.keep_witnesses(case)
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
