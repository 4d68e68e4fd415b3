"""Leased jobs: a case, a delivery and the rest of `KINDS`. The row is the truth, and a message only wakes.

Leases run on the database's clock, which every machine shares.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from classifier.models import (
    Backfill,
    CachedPicture,
    Case,
    Delivery,
    Job,
    JobStatus,
    Pull,
    ShadowJob,
    TrainingJob,
)
from classifier.services.shared.locks import case_lock

AnyJob = TypeVar("AnyJob", bound=Job)

KINDS: tuple[Any, ...] = (Case, CachedPicture, Backfill, ShadowJob, TrainingJob, Delivery, Pull)
MOST_ATTEMPTS = 3
DATABASE_AWAY = (OperationalError, InterfaceError)
UNCLAIMED = {"claim": None, "lease_until": None}
KILLED_WORKERS = "A worker stopped three times while working on this. A file may be damaged."


def due(jobs: QuerySet[AnyJob]) -> QuerySet[AnyJob]:
    return jobs.filter(Q(not_before=None) | has_passed("not_before"), status=JobStatus.QUEUED)


def has_passed(deadline: str) -> Q:
    """None is ever set more than a lease ahead, so a later one is from before the clock was set back."""
    return Q((f"{deadline}__lte", Now())) | Q((f"{deadline}__gt", Now() + 2 * settings.LEASE))


def claim(in_order: QuerySet[AnyJob], worker: UUID, most: int = 1) -> list[AnyJob]:
    """Lease the first jobs that are due to this worker, and return them."""
    waiting = due(in_order).values_list("pk", "attempts")
    while waiting[:1]:
        with case_lock():
            # They are chosen under the lock, or else workers that wait for it would all choose the same ones.
            first = list(waiting[:most])
            # A job that has seen a worker die runs alone, so that it takes no other with it.
            wanted = [first[0][0]] if first and first[0][1] else [pk for pk, tries in first if not tries]
            if in_order.filter(pk__in=wanted, status=JobStatus.QUEUED).update(
                status=JobStatus.RUNNING,
                claim=worker,
                lease_until=Now() + settings.LEASE,
                attempts=F("attempts") + 1,
            ):
                return list(in_order.filter(pk__in=wanted, claim=worker))
    return []


def while_claimed(job: AnyJob) -> QuerySet[AnyJob]:
    return type(job)._default_manager.filter(pk=job.pk, claim=job.claim)


@contextmanager
def finishing(job: AnyJob) -> Iterator[AnyJob | None]:
    """The job's fresh row, without its claim, for the caller to save or delete. None if the claim is lost."""
    with case_lock():
        if row := while_claimed(job).first():
            row.claim = row.lease_until = row.not_before = None
        yield row


@case_lock()
def finish(job: Job, status: str, reason: str = "") -> None:
    while_claimed(job).update(status=status, reason=reason, **UNCLAIMED)


@case_lock()
def put_back(jobs: QuerySet[Any], pause: timedelta | None = None, **changes: object) -> None:
    """For a stop that is not the job's doing, so the attempt does not count."""
    not_before = Now() + pause if pause else None
    jobs.update(
        status=JobStatus.QUEUED, attempts=F("attempts") - 1, not_before=not_before, **UNCLAIMED, **changes
    )


@case_lock()
def abandon(jobs: QuerySet[Any]) -> None:
    """For jobs whose worker died."""
    jobs.filter(attempts__gte=MOST_ATTEMPTS).update(
        status=JobStatus.FAILED, reason=KILLED_WORKERS, **UNCLAIMED
    )
    jobs.update(status=JobStatus.QUEUED, **UNCLAIMED)


def running(*conditions: Q, **where: object) -> Iterator[QuerySet[Any]]:
    """For each kind that has any, so that a site with nothing to do takes no lock."""
    of_each_kind = (kind.objects.filter(*conditions, status=JobStatus.RUNNING, **where) for kind in KINDS)
    return (jobs for jobs in of_each_kind if jobs.exists())


def extend_leases(workers: Collection[UUID], by: timedelta) -> None:
    for jobs in running(claim__in=workers):
        with case_lock():
            jobs.update(lease_until=Now() + by)


def once_database_is_back(write: Callable[[], object]) -> None:
    """For a write that a process must not go on without: its leases are renewed until it lets go of them."""
    while True:
        with suppress(*DATABASE_AWAY):
            write()
            return
        connection.close()
        time.sleep(1)
