"""Blinding: showing a result and recording who has seen it are one step, and it is here."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from more_itertools import chunked

from classifier.models import Action, AnnotatedCases, Case, Exposure, Status, User
from classifier.services.shared import audit
from classifier.services.shared.locks import case_lock

CHUNK = 500


def disclose(user: User, cases: Iterable[Case]) -> list[Case]:
    """Lets pages and replies show the results of those of these cases that are open to the user.

    The cases are from `visible_to`. One that has not been through here shows nothing.
    """
    cases = list(cases)
    for case in cases:
        case.disclosed = bool(case.is_open)
    shown = {case.pk for case in cases if case.disclosed and case.status != Status.REFUSED}
    known = Exposure.objects.filter(user=user, case__in=shown).values_list("case", flat=True)
    if unseen := shown - set(known):
        expose(user, [case for case in cases if case.pk in unseen])
    return cases


@contextmanager
def disclosing_all(user: User, wanted: bool = True) -> Iterator[None]:
    """Around whatever tells of results beyond those that it lists: metrics, exports, a list sorted by result.

    The time is noted on both sides, since a case can open or close while they are worked out.
    """

    def note_time() -> None:
        if wanted:
            User.objects.filter(pk=user.pk).update(metrics_seen_at=timezone.now())

    note_time()
    yield
    note_time()


def reveal(user: User, cases: AnnotatedCases) -> int:
    """The user's choice to see results before reading. Their later reads of these cases are not blind."""
    closed = Case.objects.filter(pk__in=cases.values("pk")).closed_to(user).only("uuid")
    count = 0
    for chunk in chunked(closed, CHUNK):
        with case_lock():
            expose(user, chunk)
            audit.record_each(user, Action.REVEALED, chunk)
        count += len(chunk)
    return count


@case_lock()
def expose(user: User, cases: Iterable[Case]) -> None:
    still_here = Case.objects.with_id(*(case.uuid for case in cases)).values_list("pk", flat=True)
    Exposure.objects.bulk_create(
        [Exposure(user=user, case_id=pk) for pk in still_here], ignore_conflicts=True
    )


def witnesses(case: Case) -> QuerySet[User]:
    """Those who could have seen the case's result: directly, in metrics while it was open, or in a PACS."""
    if case.sent_at:
        return User.objects.all()
    had_read = case.reads.filter(
        reviewer=OuterRef("pk"), created_at__lte=OuterRef("metrics_seen_at"), undone=False
    )
    saw = Q(Exists(case.exposures.filter(user=OuterRef("pk")))) | Q(Exists(had_read))
    if case.confirmed_since:
        saw |= Q(metrics_seen_at__gte=case.confirmed_since)
    return User.objects.filter(saw)


def has_seen(user: User, case: Case) -> bool:
    return witnesses(case).filter(pk=user.pk).exists()


def keep_witnesses(case: Case) -> None:
    """Under the lock, before a change after which `witnesses` could no longer work them out."""
    exposures = [Exposure(user=user, case=case) for user in ([] if case.sent_at else witnesses(case))]
    Exposure.objects.bulk_create(exposures, ignore_conflicts=True)
