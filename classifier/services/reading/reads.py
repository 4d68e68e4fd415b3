"""Reviewers' answers."""

from collections.abc import Mapping

from django.db.models import QuerySet
from django.utils import timezone
from more_itertools import chunked

from classifier.labels import POSITIVE_CLASSES, PRESENT, UNREADABLE
from classifier.models import (
    Action,
    Assignment,
    Case,
    Finding,
    Read,
    ReadingSession,
    SiteSettings,
    Status,
    User,
)
from classifier.services import blinding
from classifier.services.reading import references, rules
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

CHUNK = 100


class NeedsReason(Refusal):
    def __init__(self) -> None:
        super().__init__(
            "Others have answered differently, so yours decides the case. Give a reason in the note."
        )


class Stale(Refusal):
    def __init__(self, case: Case) -> None:
        if case.disputed:
            news = "its readers have disagreed"
        elif case.confirmed_label:
            news = f"it has been confirmed as {case.get_confirmed_label_display()}"
        else:
            news = "its label has been withdrawn"
        super().__init__(
            f"Your answer was not saved: since you opened this case, {news}. Look again, then answer."
        )


@case_lock()
def record_read(
    user: User,
    case: Case,
    label: str,
    note: str = "",
    state: str = "",
    session: ReadingSession | None = None,
    findings: Mapping[str, bool] | None = None,
    from_disagreements: bool = False,
) -> Read:
    """Record a reviewer's answer. Giving the same answer twice makes one read.

    `state` is the case's `state` as the user saw it. `findings` says whether each finding that they were
    asked about is present. What they said earlier about any other finding still holds.
    """
    case = fresh(case)
    if case.status != Status.SCORED and not case.is_waiting:
        raise Refusal(f"A {case.status} case cannot be read.")
    current = list(case.reads.current())
    own = next((read for read in current if read.reviewer_id == user.pk), None)
    opinion = rules.Opinion.given(label, _earlier_marks(own, label) | _checked(findings or {}))
    is_repeat = own and rules.Opinion.of(own) == opinion and note in ("", own.note)
    if own and is_repeat and case.confirmed_label in ("", label):
        return own
    if state and state != case.state and not _was_last(own, case):
        raise Stale(case)
    if not current:
        case.reads_required = SiteSettings.load().reads_required
    blind = blinding.would_read_blind(user, case)
    kind = rules.kind_of_answer(case, opinion, own, [read for read in current if read != own], blind)
    if kind == Read.Kind.ADJUDICATION and not any(map(str.isalpha, note)):
        raise NeedsReason
    if own:
        Read.objects.filter(pk=own.pk).update(superseded_at=timezone.now())
    read = case.reads.create(
        reviewer=user,
        session=session,
        kind=kind,
        note=note,
        blind=blind,
        from_disagreements=from_disagreements and _answers_anew(case, opinion),
        **opinion._asdict(),
    )
    references.settle(case)
    Assignment.objects.filter(case=case, session__user=user).delete()
    audit.record(user, Action.READ, case)
    return read


def _answers_anew(case: Case, opinion: rules.Opinion) -> bool:
    """Return whether the read can bring the case into figures that do not count it yet."""
    confirmed = {each.finding_id for each in case.confirmed_findings}
    return not (case.confirmed_label and opinion.findings.keys() <= confirmed)


def _earlier_marks(own: Read | None, label: str) -> dict[str, bool]:
    if own is None or own.label == UNREADABLE:
        return {}
    return {code: answer == PRESENT and label != UNREADABLE for code, answer in own.findings.items()}


def _checked(findings: Mapping[str, bool]) -> dict[str, bool]:
    known = Finding.objects.exclude(code__in=POSITIVE_CLASSES).values_list("code", flat=True)
    if findings and (unknown := findings.keys() - set(known)):
        raise Refusal(f"'{min(unknown)[:40]}' is not a finding that can be marked beside the label.")
    return dict(findings)


def _was_last(own: Read | None, case: Case) -> bool:
    """Return whether nobody has answered since this read, so that its reader knows the case's state."""
    return own is not None and not case.reads.current().filter(created_at__gt=own.created_at).exists()


@case_lock()
def undo_read(user: User, read: Read) -> None:
    """Takes back a slip. An answer that has been built on, or that could be tactical, stands."""
    case = fresh(read.case)
    if not _was_last(read, case):
        raise Refusal("A colleague has answered this case since, so your read stands.")
    if blinding.has_seen(user, case):
        if read.blind:
            raise Refusal(
                "You have seen this result since, so the blind read stands. Correct it on the case's page."
            )
        if case.disputed:
            raise Refusal(rules.PARTY)
    if Read.objects.current().filter(pk=read.pk).update(superseded_at=timezone.now(), undone=True):
        references.settle(case)
        audit.record(user, Action.UNDID, case)


@case_lock()
def set_reads_required(user: User, required: int) -> None:
    """It applies to cases that nobody has answered. The others go on as they began."""
    if SiteSettings.load().reads_required != required:
        SiteSettings.objects.update(reads_required=required)
        audit.record(user, Action.CHANGED_SETTINGS, detail=f"Reads per case: {required}")


def half_read() -> QuerySet[Case]:
    return Case.objects.filter(confirmed_label="", disputed=False, readers=1)


def confirm_half_read(user: User, expected: int) -> None:
    """An admin's choice, after going down to one read, since it opens these cases' results for good."""
    if half_read().count() != expected or SiteSettings.load().reads_required != 1:
        raise Refusal("The cases that wait for a second read have changed. Look at their number again.")
    for chunk in chunked(half_read().values_list("pk", flat=True), CHUNK):
        with case_lock():
            for case in half_read().filter(pk__in=chunk):
                case.reads_required = 1
                references.settle(case)
    audit.record(user, Action.CHANGED_SETTINGS, detail=f"Confirmed cases on one read: {expected}")
