"""The periodic sweep, which recovers from crashes and lost messages and deletes expired data.

Several sweeps can safely run at once.
"""

import logging
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from classifier.models import (
    CachedPicture,
    Case,
    Delivery,
    Event,
    LabelSheet,
    PendingRemoval,
    Pull,
    RequestedSeries,
    Search,
    Submission,
    Traffic,
    TrainingJob,
    Worker,
)
from classifier.services.cases import erasure, pictures, retention
from classifier.services.radiology import removal
from classifier.services.shared import files, jobs, wakeups
from classifier.services.vendors import upkeep as vendor_upkeep
from classifier.services.worker import backfill, upkeep

logger = logging.getLogger(__name__)

SHEET_LIFETIME = timedelta(hours=1)
DEAD_WORKER_LISTED = timedelta(days=30)
TRAFFIC_KEPT = timedelta(days=400)
EVENTS_KEPT = timedelta(days=30)
PREVIEW_KEPT = timedelta(days=7)
PULLED_SERIES_EXPECTED = timedelta(days=7)
REMOVALS_A_SWEEP = 200


def sweep() -> None:
    upkeep.keep_reserve()
    for lapsed in jobs.running(jobs.has_passed("lease_until")):
        logger.warning("Queued a dead worker's jobs again", extra={"count": lapsed.count()})
        jobs.abandon(lapsed)
    _wake_idle_workers()
    files.remove_due(PendingRemoval.objects.filter(due_at__lte=timezone.now())[:REMOVALS_A_SWEEP])
    signed_in_since = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    undelivered = Delivery.objects.outstanding().filter(event=OuterRef("pk"))
    delivered = Event.objects.filter(~Exists(undelivered), created_at__lt=timezone.now() - EVENTS_KEPT)
    for stale in (
        LabelSheet.objects.filter(created_at__lt=timezone.now() - SHEET_LIFETIME),
        Search.objects.filter(created_at__lt=signed_in_since),
        Submission.objects.filter(created_at__lt=signed_in_since),
        Traffic.objects.filter(day__lt=timezone.localdate() - TRAFFIC_KEPT),
        Pull.objects.filter(batch=None, created_at__lt=timezone.now() - PREVIEW_KEPT),
        RequestedSeries.objects.filter(used_at__lt=timezone.now() - PULLED_SERIES_EXPECTED),
        Event.objects.filter(pk__in=delivered.values("pk")[:REMOVALS_A_SWEEP]),
        Session.objects.filter(expire_date__lt=timezone.now()),
        Worker.objects.filter(seen_at__lt=timezone.now() - DEAD_WORKER_LISTED),
    ):
        if stale.exists():
            stale.delete()
    retention.remove_old_originals()
    removal.discard_unmatched()
    removal.remove_old_texts()
    vendor_upkeep.sweep()
    pictures.evict()
    erasure.empty_log()


def _wake_idle_workers() -> None:
    busy = Case.objects.filter(claim__isnull=False).values("claim")
    idle = Worker.objects.alive().exclude(pk__in=busy)
    queues: list[QuerySet[Any]] = [Case.objects.all(), CachedPicture.objects.all(), backfill.for_the_pool()]
    wanted = any(jobs.due(queue).exists() for queue in queues) or idle.exclude(problem="").exists()
    if wanted and (count := idle.filter(scores=True).count()):
        wakeups.wake(wakeups.SCORING, count)
    if jobs.due(TrainingJob.objects.all()).exists() and Worker.objects.alive().exists():
        wakeups.wake(wakeups.TRAINING)
