"""Reviewers' answers."""

from django.db import transaction
from django.utils import timezone

from classifier.models import Action, Assignment, Case, Read, SiteSettings, Sitting, Status, User
from classifier.services.reading import consensus, exposure
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal

NEEDS_REASON = (
    "Other readers have answered differently, so yours decides the case. Give a reason in the note."
)


def locked(case: Case) -> Case:
    """The case's fresh row, held until the transaction ends."""
    row = Case.objects.select_for_update().filter(pk=case.pk).first()
    if row is None:
        raise Refusal("This case has been erased.")
    row.reads_required = row.reads_required or SiteSettings.load().reads_required
    return row


@transaction.atomic
def record_read(user: User, case: Case, label: str, note: str = "", sitting: Sitting | None = None) -> Read:
    """Saying the same thing twice makes one read."""
    case = locked(case)
    if case.status != Status.SCORED and not case.is_waiting:
        raise Refusal(f"A {case.status} case cannot be read.")
    own = case.reads.answers().filter(reviewer=user).first()
    adjudicates = _adjudicates(case, own, label)
    overruled = (adjudicates or case.reads_required == 1) and case.confirmed_label != label
    if own and own.label == label and note in ("", own.note) and not overruled:
        return own
    if adjudicates and not note:
        raise Refusal(NEEDS_REASON)
    if own:
        Read.objects.filter(pk=own.pk).update(superseded_at=timezone.now())
    read = Read.objects.create(
        case=case,
        reviewer=user,
        sitting=sitting,
        kind=Read.Kind.ADJUDICATION if adjudicates else Read.Kind.READ,
        label=label,
        note=note,
        blind=not exposure.has_seen(user, case),
    )
    consensus.settle(case)
    Assignment.objects.filter(case=case, sitting__user=user).delete()
    audit.record(user, Action.READ, case)
    return read


def _adjudicates(case: Case, own: Read | None, label: str) -> bool:
    if case.reads_required == 1:
        return False
    if own:
        return own.kind == Read.Kind.ADJUDICATION
    return case.disputed or case.confirmed_label not in ("", label)


@transaction.atomic
def undo_read(user: User, read: Read) -> None:
    case = locked(read.case)
    if read.blind and exposure.has_seen(user, case):
        raise Refusal(
            "You have seen this result since, so the blind read stands. Correct it on the case's page."
        )
    if Read.objects.current().filter(pk=read.pk).update(superseded_at=timezone.now(), undone=True):
        consensus.settle(case)
        audit.record(user, Action.UNDID, case)


@transaction.atomic
def import_label(user: User | None, case: Case, label: str) -> None:
    case = locked(case)
    case.reads.current().filter(kind=Read.Kind.IMPORT).update(superseded_at=timezone.now())
    Read.objects.create(case=case, reviewer=user, kind=Read.Kind.IMPORT, label=label, blind=False)
    consensus.settle(case)
    audit.record(user, Action.IMPORTED, case)


@transaction.atomic
def set_reads_required(user: User, required: int) -> None:
    """Confirmed labels stand. Going down to one read confirms the cases that have one."""
    SiteSettings.objects.filter(pk=SiteSettings.load().pk).update(reads_required=required)
    unsettled = Case.objects.filter(confirmed_label="", disputed=False).exclude(reads_required=None)
    for case in unsettled.exclude(reads_required=required).select_for_update():
        case.reads_required = required
        consensus.settle(case)
    audit.record(user, Action.CHANGED_SETTINGS, detail=f"Reads a case: {required}")
