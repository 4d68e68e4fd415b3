"""Records and undoes reads. A read is one reviewer's label and findings for one case."""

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
    """Record a reviewer's answer and return the read. Repeating an answer returns the existing read.

    `state` is the value of `Case.state` that the user saw, and is used to reject an out-of-date answer.
    `findings` says whether each finding that they were asked about is present. Their earlier answers about
    other findings are kept.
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
    """Return whether the read answers something, a label or a finding, that is not yet confirmed."""
    confirmed = {each.finding_id for each in case.confirmed_findings}
    return not (case.confirmed_label and opinion.findings.keys() <= confirmed)


def _earlier_marks(own: Read | None, label: str) -> dict[str, bool]:
    if own is None or own.label == UNREADABLE:
        return {}
    return {code: answer == PRESENT and label != UNREADABLE for code, answer in own.findings.items()}


def _checked(findings: Mapping[str, bool]) -> dict[str, bool]:
    known = Finding.objects.exclude(code__in=POSITIVE_CLASSES).values_list("code", flat=True)
    if findings and (unknown := findings.keys() - set(known)):
        raise Refusal(f"'{min(unknown)[:40]}' is not a finding that can be marked in a read.")
    return dict(findings)


def _was_last(own: Read | None, case: Case) -> bool:
    """Return whether nobody has answered since this read, so that its reader knows the case's state."""
    return own is not None and not case.reads.current().filter(created_at__gt=own.created_at).exists()


@case_lock()
def undo_read(user: User, read: Read) -> None:
    """Undo a read that was made by mistake, or raise `Refusal`.

    A read cannot be undone after a colleague has answered the case. Once the reviewer has seen the result,
    they also cannot undo a blind read or a read of a disputed case, since that could bias the metrics.
    """
    case = fresh(read.case)
    if not _was_last(read, case):
        raise Refusal("A colleague has answered this case after you, so your read cannot be undone.")
    if blinding.has_seen(user, case):
        if read.blind:
            raise Refusal(
                "You have seen this result since you read the case, so your blind read cannot be undone. "
                "Correct it on the case's page."
            )
        if case.disputed:
            raise Refusal(rules.PARTY)
    if Read.objects.current().filter(pk=read.pk).update(superseded_at=timezone.now(), undone=True):
        references.settle(case)
        audit.record(user, Action.UNDID, case)


@case_lock()
def set_reads_required(user: User, required: int) -> None:
    """Set how many reads confirm a label. Cases that already have a read keep their current requirement."""
    if SiteSettings.load().reads_required != required:
        SiteSettings.objects.update(reads_required=required)
        audit.record(user, Action.CHANGED_SETTINGS, detail=f"Reads per case: {required}")


def half_read() -> QuerySet[Case]:
    return Case.objects.filter(confirmed_label="", disputed=False, readers=1)


def confirm_half_read(user: User, expected: int) -> None:
    """Confirm the cases that have one read and are waiting for a second, if there are `expected` of them.

    An admin may do this after lowering the site's requirement to one read. It is not automatic, because
    confirming a case permanently reveals its result to reviewers who read blind.
    """
    if half_read().count() != expected or SiteSettings.load().reads_required != 1:
        raise Refusal(
            "Nothing was confirmed, because the cases that wait for a second read have changed. "
            "Check their number and try again."
        )
    for chunk in chunked(half_read().values_list("pk", flat=True), CHUNK):
        with case_lock():
            for case in half_read().filter(pk__in=chunk):
                case.reads_required = 1
                references.settle(case)
    audit.record(user, Action.CHANGED_SETTINGS, detail=f"Confirmed cases on one read: {expected}")
