"""Progress and management of a running validation. Each change is recorded as an amendment with a reason."""

import statistics
from dataclasses import dataclass

from django.db.models import Exists, Max, OuterRef, QuerySet
from django.utils import timezone

from classifier.models import Action, BaseRead, Case, CohortCase, Participant, Task, User, Validation
from classifier.services import blinding
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.validations import reading, references


@dataclass(frozen=True)
class Progress:
    participant: Participant
    done: int
    to_do: int
    seconds: float | None
    """The median time per image."""
    agreement: float | None
    """The fraction of the participant's answers that match a colleague's answer for the same image."""


def progress(validation: Validation, user: User) -> list[Progress]:
    """Return the progress of the participants that this user may see.

    A lead who is not reading blind sees everyone, and other users see only themselves. Agreement is hidden
    from a user who is reading blind.
    """
    is_blind = blinding.is_blind_to(user, validation)
    shown = validation.participants.select_related("user")
    if is_blind or not validation.is_led_by(user):
        shown = shown.filter(user=user)
    rows = []
    for each in shown:
        answers = each.answers.current()
        times = [took for took in answers.values_list("seconds", flat=True) if took is not None]
        pairs = answers.filter(
            kind=BaseRead.Kind.READ, member__reads__kind=BaseRead.Kind.READ, member__reads__superseded_at=None
        ).values_list(
            "member__reads__participant",
            "label",
            "findings",
            "member__reads__label",
            "member__reads__findings",
        )
        same = [] if is_blind else [pair[1:3] == pair[3:] for pair in pairs if pair[0] != each.pk]
        seconds, agreement = (
            statistics.median(times) if times else None,
            statistics.mean(same) if same else None,
        )
        rows.append(
            Progress(
                each, each.tasks.filter(done=True).count(), each.tasks.pending().count(), seconds, agreement
            )
        )
    return rows


def is_read(validation: Validation) -> bool:
    """Return whether every image has had its reads, and every dispute that needs deciding is decided."""
    undecided = validation.members.filter(disputed=True, exclusion="")
    if validation.by_readers and undecided.exists():
        return False
    return not Task.objects.filter(member__validation=validation).pending().exists()


def _amend(user: User, validation: Validation, change: str, reason: str) -> None:
    validation.refresh_from_db()
    if not validation.started_at:
        raise Refusal("This validation has not started, so change its plan instead.")
    if not any(map(str.isalpha, reason)):
        raise Refusal("Give a reason. It will be listed in the report.")
    change += ", after the results were open" if validation.closed_at else ""
    validation.amendments.create(user=user, change=change, reason=reason)
    audit.record(user, Action.CHANGED_VALIDATION, detail=f"Validation {validation.pk}: {change}")


def _member(validation: Validation, short_id: str) -> CohortCase:
    found = list(validation.members.filter(case__in=Case.objects.with_short_id(short_id).values("pk"))[:2])
    if len(found) != 1:
        raise Refusal(
            "Several cases in this cohort have an id that starts with those characters. Enter more of the id."
            if found
            else "No case in this cohort has that id."
        )
    return found[0]


@case_lock()
def exclude(user: User, validation: Validation, short_id: str, reason: str) -> None:
    if not (member := _member(validation, short_id)).exclusion:
        _amend(user, validation, f"Excluded case {member.case}", reason)
        member.exclusion = reason
        member.save(update_fields=["exclusion"])


@case_lock()
def include(user: User, validation: Validation, short_id: str, reason: str) -> None:
    """Undo an exclusion. If the validation is still running, the image's readers get it back."""
    if not (member := _member(validation, short_id)).exclusion:
        return
    _amend(user, validation, f"Undid the exclusion of case {member.case}", reason)
    member.exclusion = ""
    member.save(update_fields=["exclusion"])
    if not validation.closed_at:
        reading.settle(member)
        for task in member.tasks.pending().select_related("participant"):
            reading.reopen(task.participant)


@case_lock()
def update_references(user: User, validation: Validation, reason: str) -> None:
    """Amend the validation to use the references and imported scores that have changed since locking."""
    validation.refresh_from_db()
    if not (newer := references.unused(validation)):
        raise Refusal("No reference, score or patient of this cohort has been added or changed.")
    _amend(user, validation, f"Took in {newer}", reason)
    references.lock(validation, newer)


def _without_adjudicator(validation: Validation) -> QuerySet[CohortCase]:
    """Return the cohort's cases that no adjudicator could decide, because every adjudicator reads them.

    Undisputed cases are included, because a reader could still undo an answer and disagree.
    """
    if validation.reads_required == 1 or not validation.participants.filter(adjudicates=True).exists():
        return CohortCase.objects.none()
    reads_it = Task.objects.filter(
        member=OuterRef(OuterRef("pk")), participant=OuterRef("pk"), kind=BaseRead.Kind.READ
    )
    impartial = validation.participants.filter(~Exists(reads_it), adjudicates=True)
    return validation.members.filter(~Exists(impartial))


@case_lock()
def reassign(
    user: User, validation: Validation, giver: User, taker: User, reason: str, count: int | None = None
) -> int:
    """Move unread images from `giver` to `taker`, and return how many were moved.

    Images already assigned to `taker` are skipped. If `count` is None, all the others move, and so does the
    role of adjudicator.
    """
    source = validation.participants.filter(user=giver).first()
    if Validation.objects.get(pk=validation.pk).state != "running" or not source or giver == taker:
        raise Refusal("Work can only move from a participant of a running validation to someone else.")
    if not (taker.is_reviewer and taker.is_active):
        raise Refusal("Readers and adjudicators must be active reviewers or admins.")
    stranded = set(_without_adjudicator(validation).values_list("pk", flat=True))
    last = validation.participants.aggregate(last=Max("number"))["last"]
    newcomer = {"number": last + 1, "finished_at": timezone.now()}
    target = validation.participants.get_or_create(user=taker, defaults=newcomer)[0]
    unread = source.tasks.filter(done=False, kind=BaseRead.Kind.READ).exclude(
        member__tasks__participant=target
    )
    # When all of a reader's work moves, excluded images move too, in case an exclusion is undone.
    moving = list((unread if count is None else unread.pending()).values_list("pk", flat=True)[:count])
    moved = unread.pending().filter(pk__in=moving).count()
    with_disputes = source.adjudicates and count is None
    if not (moved or with_disputes):
        raise Refusal(f"{giver} has no unread image that is not already assigned to {taker}.")
    reading.reopen(target)
    Task.objects.filter(pk__in=moving).update(participant=target, skipped_at=None)
    target.reads, target.adjudicates = target.reads or bool(moving), target.adjudicates or with_disputes
    target.save()
    if with_disputes:
        Participant.objects.filter(pk=source.pk).update(adjudicates=False)
        for member in validation.members.filter(disputed=True):
            reading.settle(member)
    if set(_without_adjudicator(validation).values_list("pk", flat=True)) - stranded:
        raise Refusal(
            f"Nothing was moved, because {taker} would both read and adjudicate the same images, and nobody "
            "could decide a dispute about them. Choose someone else."
        )
    what = [f"{moved} image{'s' * (moved != 1)}" if moved else "", "adjudication" * with_disputes]
    _amend(user, validation, f"Moved {' and '.join(filter(None, what))} from {source} to {target}", reason)
    return moved


@case_lock()
def close(user: User, validation: Validation, reason: str = "") -> None:
    """Close the validation, which ends reading and blinding.

    A reason is required unless every image has been read.
    """
    validation.refresh_from_db()
    if validation.closed_at:
        return
    if reason or not (validation.started_at and is_read(validation)):
        _amend(
            user,
            validation,
            f"Stopped by {'its lead' if user.pk == validation.lead_id else 'an admin'}",
            reason,
        )
    validation.closed_at = timezone.now()
    validation.save(update_fields=["closed_at"])
    validation.participants.filter(finished_at=None).update(finished_at=validation.closed_at)
    audit.record(user, Action.CHANGED_VALIDATION, detail=f"Closed validation {validation.pk}")
