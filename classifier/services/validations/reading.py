"""A validation's own reading. Nothing that a reader is told depends on a result, a label or a colleague."""

import random

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import Action, Answered, Case, Member, Participant, Task, ValidationRead
from classifier.services.reading.reads import NeedsReason
from classifier.services.reading.rules import consensus_of
from classifier.services.reading.worklist import AHEAD
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh
from classifier.services.validations import blinding

Kind = Answered.Kind
LONGEST_SECONDS = 600


def to_do(participant: Participant) -> QuerySet[Task]:
    return participant.tasks.filter(done=False, participant__finished_at=None)


def next_tasks(participant: Participant) -> list[Task]:
    return list(to_do(participant).filter(skipped_at=None).select_related("member__case")[:AHEAD])


def task_for(participant: Participant, case: Case) -> Task | None:
    return participant.tasks.filter(member__case=case).select_related("member__case").first()


def reads_to_weigh(task: Task) -> list[ValidationRead]:
    """What an adjudicator is shown, in an order that says nothing of whose each is."""
    if task.kind != Kind.ADJUDICATION:
        return []
    elsewhere = Member.objects.filter(case=task.member.case_id).exclude(pk=task.member_id)
    with case_lock():
        blinding.mark_seen(task.participant.user, elsewhere.values_list("pk", flat=True))
    return list(task.member.reads.current().filter(kind=Kind.READ).order_by("label", "note"))


def is_blind(task: Task) -> bool:
    return not task.member.seen_by.filter(pk=task.participant.user_id).exists()


def _own_task(participant: Participant, case: Case) -> Task:
    if not Participant.objects.blind().filter(pk=participant.pk).exists():
        raise Refusal("Your part in this validation is over, so your answers stand.")
    if not (task := task_for(participant, fresh(case))):
        raise Refusal("This film is no longer yours: it has been decided, reassigned or excluded.")
    return task


@case_lock()
def answer(
    participant: Participant,
    case: Case,
    label: str,
    note: str = "",
    confidence: int | None = None,
    seconds: float | None = None,
) -> ValidationRead:
    """Saying the same thing twice makes one read."""
    task = _own_task(participant, case)
    if own := task.member.reads.current().filter(participant=participant).first():
        if own.label == label:
            return own
        raise Refusal("You have answered this film already. Undo that first.")
    if task.kind == Kind.ADJUDICATION and not any(map(str.isalpha, note)):
        raise NeedsReason
    read = task.member.reads.create(
        participant=participant,
        kind=task.kind,
        label=label,
        note=note,
        blind=is_blind(task),
        confidence=confidence,
        # Longer is a break, and no reading.
        seconds=round(seconds, 1) if seconds is not None and seconds <= LONGEST_SECONDS else None,
    )
    Task.objects.filter(pk=task.pk).update(done=True, skipped_at=None)
    settle(task.member)
    audit.record(
        participant.user, Action.READ, task.member.case, f"In validation {participant.validation_id}"
    )
    return read


@case_lock()
def skip(participant: Participant, case: Case) -> None:
    """Until the session ends."""
    Task.objects.filter(pk=_own_task(participant, case).pk, done=False).update(skipped_at=timezone.now())


@case_lock()
def undo(participant: Participant, case: Case) -> None:
    """Always allowed, and takes any adjudication with it: a refusal would tell of a disagreement."""
    task, now = _own_task(participant, case), timezone.now()
    reads = task.member.reads.current()
    if reads.filter(participant=participant).update(superseded_at=now, undone=True):
        reads.filter(kind=Kind.ADJUDICATION).update(superseded_at=now)
        task.member.tasks.filter(kind=Kind.ADJUDICATION).update(done=False)
        audit.record(
            participant.user, Action.UNDID, task.member.case, f"In validation {participant.validation_id}"
        )
    first = to_do(participant).values_list("place", flat=True).first() or 0
    Task.objects.filter(pk=task.pk).update(done=False, skipped_at=None, place=first - 1)
    settle(task.member)


def last_step(participant: Participant) -> tuple[Task, str] | None:
    """The task that an undo would bring back, and its note."""
    read = participant.answers.current().select_related("member__case").last()
    skipped = to_do(participant).exclude(skipped_at=None).order_by("skipped_at").last()
    if skipped and skipped.skipped_at and not (read and read.created_at > skipped.skipped_at):
        return skipped, ""
    task = read and task_for(participant, read.member.case)
    return (task, read.note) if task and read else None


def settle(member: Member) -> None:
    """Under the lock: what its reads add up to, by the rule of routine reading, and who is to adjudicate."""
    validation = member.validation
    member.label, _, member.disputed = consensus_of(list(member.reads.current()), validation.reads_required)
    member.save(update_fields=["label", "disputed"])
    waiting = member.tasks.filter(kind=Kind.ADJUDICATION, done=False)
    if not member.disputed or member.exclusion:
        waiting.delete()
        return
    waiting.filter(participant__adjudicates=False).delete()
    for adjudicator in validation.participants.filter(adjudicates=True):
        task = {"kind": Kind.ADJUDICATION, "place": random.random()}
        if not member.tasks.get_or_create(participant=adjudicator, defaults=task)[0].done:
            reopen(adjudicator)


def reopen(participant: Participant) -> None:
    """For someone who had finished, and has been given more."""
    if participant.finished_at:
        blinding.note_what_was_seen(participant)
        participant.finished_at = None
        participant.save(update_fields=["finished_at"])


@case_lock()
def end_session(participant: Participant) -> bool:
    """Whether that finishes their part, after which their answers stand and they are no longer blind."""
    participant.tasks.update(skipped_at=None)
    to_come = (
        Task.objects.filter(member__validation=participant.validation_id)
        if participant.adjudicates
        else participant.tasks
    )
    if to_come.filter(done=False).exists():
        return False
    Participant.objects.blind().filter(pk=participant.pk).update(finished_at=timezone.now())
    return True
