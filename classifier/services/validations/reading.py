"""Blind reading in a validation. No response reveals a result, a label or another reader's answer."""

import random
from collections.abc import Mapping, Sequence

from django.db.models import Q, QuerySet
from django.utils import timezone

from classifier.labels import ABSENT, PRESENT, UNREADABLE, meanings_for
from classifier.models import (
    Action,
    BaseRead,
    Case,
    CohortCase,
    Participant,
    Task,
    Validation,
    ValidationRead,
)
from classifier.services import blinding
from classifier.services.reading.reads import NeedsReason
from classifier.services.reading.rules import Opinion, consensus_of
from classifier.services.reading.worklist import AHEAD
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

Kind = BaseRead.Kind
LONGEST_SECONDS = 600


def to_do(participant: Participant) -> QuerySet[Task]:
    return participant.tasks.pending().filter(participant__finished_at=None)


def next_tasks(participant: Participant) -> list[Task]:
    return list(to_do(participant).filter(skipped_at=None).select_related("member__case")[:AHEAD])


def task_for(participant: Participant, case: Case) -> Task | None:
    tasks = participant.tasks.filter(Q(done=True) | Q(member__exclusion=""), member__case=case)
    return tasks.select_related("member__case").first()


def reads_to_weigh(task: Task) -> list[ValidationRead]:
    """Return the reads that an adjudicator is shown, in an order that does not reveal who made them."""
    reads = task.member.reads.current().filter(kind=Kind.READ) if task.kind == Kind.ADJUDICATION else []
    return sorted(reads, key=lambda read: (read.label, sorted(read.findings.items()), read.note))


def note_shown(task: Task) -> None:
    """Record that an adjudicator has seen the readers' answers. Do nothing for an ordinary reading task."""
    if task.kind == Kind.ADJUDICATION:
        blinding.disclose_reads(task.participant.user, task.member)


def is_blind(task: Task) -> bool:
    return blinding.would_read_member_blind(task.participant.user, task.member)


def _opinion(validation: Validation, label: str, findings: Mapping[str, bool]) -> Opinion:
    if validation.asks_for_label:
        if findings or not label:
            raise Refusal("This validation asks for a label, and for no separate findings.")
        return Opinion(label, {})
    if label == UNREADABLE:
        findings = dict.fromkeys(validation.targets, False) | dict(findings)
    if label not in ("", UNREADABLE) or findings.keys() != set(validation.targets):
        raise Refusal(
            f"Say whether each of these findings is present: {', '.join(validation.targets)}. "
            "The only label that this validation takes is “unreadable”."
        )
    return Opinion.given(label, findings)


def _own_task(participant: Participant, case: Case) -> Task:
    if not Participant.objects.blind().filter(pk=participant.pk).exists():
        raise Refusal("Your part in this validation is over, so you can no longer change your answers.")
    if not (task := task_for(participant, fresh(case))):
        raise Refusal("This image is no longer yours: it has been decided, reassigned or excluded.")
    return task


@case_lock()
def answer(
    participant: Participant,
    case: Case,
    label: str = "",
    note: str = "",
    confidence: int | None = None,
    seconds: float | None = None,
    findings: Mapping[str, bool] | None = None,
) -> ValidationRead:
    """Record a participant's answer. Sending the same answer again returns the existing read."""
    task, opinion = _own_task(participant, case), _opinion(participant.validation, label, findings or {})
    if own := task.member.reads.current().filter(participant=participant).first():
        if Opinion.of(own) == opinion:
            return own
        raise Refusal("You have answered this image already. Undo that first.")
    if task.kind == Kind.ADJUDICATION and not any(map(str.isalpha, note)):
        raise NeedsReason
    read = task.member.reads.create(
        participant=participant,
        kind=task.kind,
        **opinion._asdict(),
        note=note,
        blind=is_blind(task),
        confidence=confidence,
        # A longer time means that the reader took a break.
        seconds=round(seconds, 1) if seconds is not None and seconds <= LONGEST_SECONDS else None,
    )
    note_shown(task)
    Task.objects.filter(pk=task.pk).update(done=True, skipped_at=None)
    settle(task.member)
    audit.record(
        participant.user, Action.READ, task.member.case, f"In validation {participant.validation_id}"
    )
    return read


@case_lock()
def skip(participant: Participant, case: Case) -> None:
    """Put an image aside until the session ends."""
    Task.objects.filter(pk=_own_task(participant, case).pk, done=False).update(skipped_at=timezone.now())


@case_lock()
def undo(participant: Participant, case: Case) -> None:
    """Undo an answer or a skip, along with any adjudication of the image.

    An adjudicated answer can still be undone, because refusing would reveal that the readers disagreed.
    """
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


def last_step(participant: Participant) -> tuple[Task, ValidationRead | None] | None:
    """Return the task that an undo would bring back, and its read unless it was skipped."""
    read = participant.answers.current().select_related("member__case").last()
    skipped = to_do(participant).exclude(skipped_at=None).order_by("skipped_at").last()
    if skipped and skipped.skipped_at and not (read and read.created_at > skipped.skipped_at):
        return skipped, None
    task = read and task_for(participant, read.member.case)
    return (task, read) if task and read else None


def _agreed(validation: Validation, reads: Sequence[ValidationRead], code: str) -> str:
    """Return the readers' agreed answer for a finding, or an empty string.

    The answer applies even if they disagree about another finding.
    """
    consensus = consensus_of(reads, validation.reads_required, None if validation.asks_for_label else code)
    if not consensus.disputed:
        return consensus.label
    sides = {meanings_for(code).get(read.findings.get(code, read.label)) for read in reads}
    return PRESENT if sides == {True} else ABSENT if sides == {False} else ""


def settle(member: CohortCase) -> None:
    """Update a cohort case's reference and dispute status from its reads, and assign any adjudication.

    The caller must hold the case lock.
    """
    validation, reads = member.validation, list(member.reads.current())
    member.disputed = consensus_of(reads, validation.reads_required).disputed
    if validation.by_readers:
        agreed = {code: _agreed(validation, reads, code) for code in validation.targets}
        member.reference = {code: answer for code, answer in agreed.items() if answer}
    member.save(update_fields=["reference", "disputed"])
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
    """Make a participant blind again if they had finished and have now been given more work."""
    if participant.finished_at:
        blinding.begin_reading(participant)
        participant.finished_at = None
        participant.save(update_fields=["finished_at"])


@case_lock()
def end_session(participant: Participant) -> bool:
    """End a reading session, and return whether the participant has finished all of their work.

    Once they have finished, they cannot change their answers and are no longer blinded.
    """
    participant.tasks.update(skipped_at=None)
    to_come = (
        Task.objects.filter(member__validation=participant.validation_id)
        if participant.adjudicates
        else participant.tasks.all()
    )
    if to_come.pending().exists():
        return False
    Participant.objects.blind().filter(pk=participant.pk).update(finished_at=timezone.now())
    return True
