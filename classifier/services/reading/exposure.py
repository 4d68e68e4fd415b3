"""Records who has seen which result. Whatever presents a result calls this first."""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone
from more_itertools import chunked

from classifier.models import Action, AnnotatedCases, Case, Exposure, Status, Upload, User
from classifier.services.shared import audit

CHUNK = 500


def note_seen(user: User, cases: Iterable[Case]) -> None:
    """For cases from `visible_to` that a page or reply is about to show."""
    _note(user, {case.pk for case in cases if case.is_open and case.status != Status.REFUSED})


def note_list_seen(user: User, page: Iterable[Case], by_result: bool) -> None:
    """A list that is filtered or sorted by result tells of cases beyond its page, as figures do."""
    note_seen(user, page)
    if by_result:
        note_figures_seen(user)


def note_names_seen(user: User, uploads: Iterable[Upload]) -> None:
    _note(user, {upload.case_id for upload in uploads if upload.case_id and upload.is_open})


def _note(user: User, shown: set[int]) -> None:
    unseen = shown - set(Exposure.objects.filter(user=user, case__in=shown).values_list("case", flat=True))
    if unseen:
        _expose(user, unseen)


def note_figures_seen(user: User) -> None:
    User.objects.filter(pk=user.pk).update(figures_seen_at=timezone.now())


def reveal(user: User, cases: AnnotatedCases) -> int:
    """The user's choice to see results before reading. Their later reads of these cases are not blind."""
    closed = Case.objects.filter(pk__in=cases.values("pk")).closed_to(user).only("uuid")
    count = 0
    for chunk in chunked(closed, CHUNK):
        with transaction.atomic():
            _expose(user, {case.pk for case in chunk})
            audit.record_each(user, Action.REVEALED, chunk)
        count += len(chunk)
    return count


def has_seen(user: User, case: Case) -> bool:
    if Exposure.objects.filter(user=user, case=case).exists():
        return True
    seen_at = User.objects.values_list("figures_seen_at", flat=True).get(pk=user.pk)
    if seen_at is None:
        return False
    # The case was in those figures if it was open to the user by then.
    confirmed_then = case.first_confirmed_at is not None and case.first_confirmed_at <= seen_at
    return confirmed_then or case.reads.filter(reviewer=user, created_at__lte=seen_at, undone=False).exists()


@transaction.atomic
def _expose(user: User, case_ids: set[int]) -> None:
    still_here = Case.objects.filter(pk__in=case_ids).values_list("pk", flat=True)
    Exposure.objects.bulk_create(
        [Exposure(user=user, case_id=pk) for pk in still_here], ignore_conflicts=True
    )
