"""What a lead sees and does while a validation runs. Each change is an amendment, with its reason."""

import statistics
from dataclasses import dataclass

from django.db.models import Count, Max, Q
from django.utils import timezone

from classifier.models import Action, Answered, Case, Participant, Task, User, Validation
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.validations import blinding, reading


@dataclass(frozen=True)
class Progress:
    participant: Participant
    done: int
    to_do: int
    seconds: float | None
    """The median time a film."""
    agreement: float | None
    """The share of their answers that match a colleague's on the same film."""


def progress(validation: Validation, user: User) -> list[Progress]:
    """A blind participant sees only their own, without agreement."""
    is_blind = blinding.is_blind_to(user, validation)
    shown = validation.participants.select_related("user")
    if is_blind or not validation.is_led_by(user):
        shown = shown.filter(user=user)
    rows = []
    for each in shown:
        tasks = each.tasks.aggregate(
            read=Count("pk", filter=Q(done=True)), unread=Count("pk", filter=Q(done=False))
        )
        answers = each.answers.current()
        times = [took for took in answers.values_list("seconds", flat=True) if took is not None]
        pairs = answers.filter(
            kind=Answered.Kind.READ, member__reads__kind=Answered.Kind.READ, member__reads__superseded_at=None
        ).values_list("label", "member__reads__label", "member__reads__participant")
        same = [] if is_blind else [own == other for own, other, whose in pairs if whose != each.pk]
        seconds, agreement = (
            statistics.median(times) if times else None,
            statistics.mean(same) if same else None,
        )
        rows.append(Progress(each, tasks["read"], tasks["unread"], seconds, agreement))
    return rows


def is_read(validation: Validation) -> bool:
    return not Task.objects.filter(member__validation=validation, done=False).exists()


def _amend(user: User, validation: Validation, change: str, reason: str) -> None:
    validation.refresh_from_db()
    if not validation.started_at:
        raise Refusal("This validation has not started, so change its plan instead.")
    if not any(map(str.isalpha, reason)):
        raise Refusal("Give a reason, which the report will list.")
    change += ", after the results were open" if validation.closed_at else ""
    validation.amendments.create(user=user, change=change, reason=reason)
    audit.record(user, Action.CHANGED_VALIDATION, detail=f"Validation {validation.pk}: {change}")


@case_lock()
def exclude(user: User, validation: Validation, short_id: str, reason: str) -> None:
    found = list(validation.members.filter(case__in=Case.objects.with_short_id(short_id).values("pk"))[:2])
    if len(found) != 1:
        raise Refusal("Several of its cases start so." if found else "No case of this cohort has that id.")
    if not (member := found[0]).exclusion:
        _amend(user, validation, f"Excluded case {member.case}", reason)
        member.exclusion = reason
        member.save(update_fields=["exclusion"])
        member.tasks.filter(done=False).delete()


@case_lock()
def reassign(
    user: User, validation: Validation, giver: User, taker: User, reason: str, count: int | None = None
) -> int:
    """Unread films that the taker does not have already. Without a `count`, any adjudicating too."""
    source = validation.participants.filter(user=giver).first()
    if Validation.objects.get(pk=validation.pk).state != "running" or not source or giver == taker:
        raise Refusal("Work moves from a participant of a running validation to someone else.")
    if not (taker.is_reviewer and taker.is_active):
        raise Refusal("Readers and adjudicators must be active reviewers or admins.")
    last = validation.participants.aggregate(last=Max("number"))["last"]
    newcomer = {"number": last + 1, "finished_at": timezone.now()}
    target = validation.participants.get_or_create(user=taker, defaults=newcomer)[0]
    unread = source.tasks.filter(done=False, kind=Answered.Kind.READ).exclude(
        member__tasks__participant=target
    )
    moving = list(unread.values_list("pk", flat=True)[:count])
    with_disputes = source.adjudicates and count is None
    if not (moving or with_disputes):
        raise Refusal("They have no unread film that the other does not have too.")
    reading.reopen(target)
    unread.filter(pk__in=moving).update(participant=target, skipped_at=None)
    target.reads, target.adjudicates = target.reads or bool(moving), target.adjudicates or with_disputes
    target.save()
    if with_disputes:
        Participant.objects.filter(pk=source.pk).update(adjudicates=False)
        for member in validation.members.filter(disputed=True):
            reading.settle(member)
    what = " and ".join(
        filter(None, [f"{len(moving)} films" if moving else "", "adjudication" * with_disputes])
    )
    _amend(user, validation, f"Moved {what} from {source} to {target}", reason)
    return len(moving)


@case_lock()
def close(user: User, validation: Validation, reason: str = "") -> None:
    """Ends all reading, and all blindness. Before every film is read, that needs a reason."""
    validation.refresh_from_db()
    if validation.closed_at:
        return
    if reason or not (validation.started_at and is_read(validation)):
        _amend(user, validation, "Stopped by its lead", reason)
    validation.closed_at = timezone.now()
    validation.save(update_fields=["closed_at"])
    validation.participants.filter(finished_at=None).update(finished_at=validation.closed_at)
    audit.record(user, Action.CHANGED_VALIDATION, detail=f"Closed validation {validation.pk}")
