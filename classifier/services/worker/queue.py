"""The case row is the queue. Leases run on the database's clock, which every machine shares."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import F, Q
from django.db.models.functions import Now

from classifier.models import Action, Case, CaseQuerySet, Priority, Status, User
from classifier.services.shared import audit, wakeups
from classifier.services.shared.errors import Refusal

MOST_ATTEMPTS = 3
DATABASE_AWAY = (OperationalError, InterfaceError)
UNCLAIMED = {"claim": None, "lease_until": None}
KILLED_WORKERS = "A worker stopped three times while reading this file, which may be damaged."


def due() -> CaseQuerySet:
    return Case.objects.filter(Q(not_before=None) | Q(not_before__lte=Now()), status=Status.QUEUED)


def claim(worker: UUID, most: int) -> list[Case]:
    while first := list(due().order_by("priority", "pk").values_list("pk", "attempts")[:most]):
        # A case that has seen a worker die runs alone, so that it takes no other with it.
        wanted = [first[0][0]] if first[0][1] else [pk for pk, attempts in first if not attempts]
        if Case.objects.filter(pk__in=wanted, status=Status.QUEUED).update(
            status=Status.RUNNING,
            claim=worker,
            lease_until=Now() + settings.LEASE,
            attempts=F("attempts") + 1,
        ):
            return list(Case.objects.filter(pk__in=wanted, claim=worker).order_by("pk"))
    return []


@contextmanager
def finishing(case: Case) -> Iterator[Case | None]:
    """The case's fresh row, to be given its outcome, or None if the claim has been lost."""
    with transaction.atomic():
        row = Case.objects.select_for_update().filter(pk=case.pk, claim=case.claim).first()
        yield row
        if row:
            row.claim = row.lease_until = row.not_before = None
            row.save()


def put_back(cases: CaseQuerySet, pause: timedelta = timedelta()) -> None:
    """For trouble that is not the film's doing, so the attempt does not count."""
    cases.update(status=Status.QUEUED, attempts=F("attempts") - 1, not_before=Now() + pause, **UNCLAIMED)


def abandon(cases: CaseQuerySet) -> int:
    """For cases whose worker died. Returns how many are queued again."""
    cases.filter(attempts__gte=MOST_ATTEMPTS).update(status=Status.FAILED, reason=KILLED_WORKERS, **UNCLAIMED)
    return cases.filter(attempts__lt=MOST_ATTEMPTS).update(status=Status.QUEUED, **UNCLAIMED)


def once_database_is_back(write: Callable[[], object]) -> None:
    """For a write that a process must not go on without: its leases are renewed until it lets go of them."""
    while True:
        with suppress(*DATABASE_AWAY):
            write()
            return
        connection.close()
        time.sleep(1)


def release(user: User, case: Case) -> None:
    """A reviewer's word that a held film is a frontal chest after all."""
    held = Case.objects.filter(pk=case.pk, status=Status.HELD)
    if not _queue_again(user, held, Action.RELEASED, released=True, priority=Priority.SINGLE):
        raise Refusal("Only a held case can be released.")


def retry(user: User, case: Case) -> None:
    if not retry_failed(user, Case.objects.filter(pk=case.pk)):
        raise Refusal("Only a failed case can be retried.")


def retry_failed(user: User, cases: CaseQuerySet) -> int:
    return _queue_again(user, cases.filter(status=Status.FAILED), Action.RETRIED)


def _queue_again(user: User, cases: CaseQuerySet, action: Action, **changes: object) -> int:
    with transaction.atomic():
        audit.record_each(user, action, cases.select_for_update().only("uuid"))
        count = cases.update(status=Status.QUEUED, reason="", attempts=0, **changes)
    wakeups.announce_case()
    return count
