"""Job queues that are stored in the database, for each of the models in `KINDS`.

A worker claims a job by taking a time-limited lease on its row. The row holds all of the job's state, and
broker messages only wake workers. Leases use the database's clock, which all machines share.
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
    """Return a filter for rows whose `deadline` field is in the past.

    Deadlines are never set more than two leases ahead. A later one must date from before the clock was set
    back, so it also counts as passed.
    """
    return Q((f"{deadline}__lte", Now())) | Q((f"{deadline}__gt", Now() + 2 * settings.LEASE))


def claim(in_order: QuerySet[AnyJob], worker: UUID, most: int = 1) -> list[AnyJob]:
    """Claim up to `most` of the first due jobs for this worker, and return them."""
    waiting = due(in_order).values_list("pk", "attempts")
    while waiting[:1]:
        with case_lock():
            # Jobs are chosen under the lock. Otherwise all workers waiting for it would choose the same jobs.
            first = list(waiting[:most])
            # A job whose worker died on an earlier attempt is claimed alone, so that another crash affects no
            # other job.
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
    """Hold the case lock and yield the job's current row, with its claim cleared, to be saved or deleted.

    Yield None if the worker no longer holds the claim.
    """
    with case_lock():
        if row := while_claimed(job).first():
            row.claim = row.lease_until = row.not_before = None
        yield row


@case_lock()
def finish(job: Job, status: str, reason: str = "") -> None:
    while_claimed(job).update(status=status, reason=reason, **UNCLAIMED)


@case_lock()
def put_back(jobs: QuerySet[Any], pause: timedelta | None = None, **changes: object) -> None:
    """Requeue jobs that stopped through no fault of their own, without counting the attempt."""
    not_before = Now() + pause if pause else None
    jobs.update(
        status=JobStatus.QUEUED, attempts=F("attempts") - 1, not_before=not_before, **UNCLAIMED, **changes
    )


@case_lock()
def abandon(jobs: QuerySet[Any]) -> None:
    """Requeue jobs whose worker died, or mark them as failed once they have had `MOST_ATTEMPTS` attempts."""
    jobs.filter(attempts__gte=MOST_ATTEMPTS).update(
        status=JobStatus.FAILED, reason=KILLED_WORKERS, **UNCLAIMED
    )
    jobs.update(status=JobStatus.QUEUED, **UNCLAIMED)


def running(*conditions: Q, **where: object) -> Iterator[QuerySet[Any]]:
    """Return a queryset of the matching running jobs for each kind of job that has any.

    Kinds without any are skipped, so that callers take no lock on an idle site.
    """
    of_each_kind = (kind.objects.filter(*conditions, status=JobStatus.RUNNING, **where) for kind in KINDS)
    return (jobs for jobs in of_each_kind if jobs.exists())


def extend_leases(workers: Collection[UUID], by: timedelta) -> None:
    for jobs in running(claim__in=workers):
        with case_lock():
            jobs.update(lease_until=Now() + by)


def once_database_is_back(write: Callable[[], object]) -> None:
    """Call `write`, retrying every second until the database is reachable.

    Use this to release jobs. A process's leases are renewed for as long as it lives, so a job that it failed
    to release would stay claimed.
    """
    while True:
        with suppress(*DATABASE_AWAY):
            write()
            return
        connection.close()
        time.sleep(1)
