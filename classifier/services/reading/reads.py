"""Reviewers' answers."""

from django.utils import timezone

from classifier.models import Action, Assignment, Case, Read, ReadingSession, SiteSettings, Status, User
from classifier.services.reading import exposure, references
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

NEEDS_REASON = (
    "Other readers have answered differently, so yours decides the case. Give a reason in the note."
)


def _with_requirement(case: Case) -> Case:
    case = fresh(case)
    case.reads_required = case.reads_required or SiteSettings.load().reads_required
    return case


@case_lock()
def record_read(
    user: User, case: Case, label: str, note: str = "", session: ReadingSession | None = None
) -> Read:
    """Saying the same thing twice makes one read."""
    case = _with_requirement(case)
    if case.status != Status.SCORED and not case.is_waiting:
        raise Refusal(f"A {case.status} case cannot be read.")
    own = case.reads.current().filter(reviewer=user).first()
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
        session=session,
        kind=Read.Kind.ADJUDICATION if adjudicates else Read.Kind.READ,
        label=label,
        note=note,
        blind=not exposure.has_seen(user, case),
    )
    references.settle(case)
    Assignment.objects.filter(case=case, session__user=user).delete()
    audit.record(user, Action.READ, case)
    return read


def _adjudicates(case: Case, own: Read | None, label: str) -> bool:
    if case.reads_required == 1:
        return False
    if own:
        return own.kind == Read.Kind.ADJUDICATION
    return case.disputed or case.confirmed_label not in ("", label)


@case_lock()
def undo_read(user: User, read: Read) -> None:
    case = _with_requirement(read.case)
    if read.blind and exposure.has_seen(user, case):
        raise Refusal(
            "You have seen this result since, so the blind read stands. Correct it on the case's page."
        )
    if Read.objects.current().filter(pk=read.pk).update(superseded_at=timezone.now(), undone=True):
        references.settle(case)
        audit.record(user, Action.UNDID, case)


@case_lock()
def set_reads_required(user: User, required: int) -> None:
    """Confirmed labels stand. Going down to one read confirms the cases that have one."""
    SiteSettings.objects.filter(pk=SiteSettings.load().pk).update(reads_required=required)
    unsettled = Case.objects.filter(confirmed_label="", disputed=False).exclude(reads_required=None)
    for case in unsettled.exclude(reads_required=required):
        case.reads_required = required
        references.settle(case)
    audit.record(user, Action.CHANGED_SETTINGS, detail=f"Reads a case: {required}")
