"""Puts right what crashes and lost messages leave behind. Safe to run anywhere, any number at once."""

import logging
from datetime import timedelta

from django.contrib.sessions.models import Session
from django.db.models.functions import Now
from django.utils import timezone

from classifier.models import Case, LabelSheet, PendingRemoval, Status, Worker
from classifier.services.shared import files, wakeups
from classifier.services.worker import backfill, queue, training_jobs

logger = logging.getLogger(__name__)

SHEET_LIFETIME = timedelta(hours=1)
DEAD_WORKER_LISTED = timedelta(days=30)
REMOVALS_A_SWEEP = 200


def sweep() -> None:
    if count := queue.abandon(Case.objects.filter(status=Status.RUNNING, lease_until__lte=Now())):
        logger.warning("Queued a dead worker's cases again", extra={"count": count})
    training_jobs.recover()
    _wake_idle_workers()
    files.remove_due(PendingRemoval.objects.filter(due_at__lte=timezone.now())[:REMOVALS_A_SWEEP])
    for stale in (
        LabelSheet.objects.filter(created_at__lt=timezone.now() - SHEET_LIFETIME),
        Session.objects.filter(expire_date__lt=timezone.now()),
        Worker.objects.filter(seen_at__lt=timezone.now() - DEAD_WORKER_LISTED),
    ):
        if stale.exists():
            stale.delete()


def _wake_idle_workers() -> None:
    busy = Case.objects.filter(claim__isnull=False).values("claim")
    idle = Worker.objects.alive().exclude(pk__in=busy)
    wanted = queue.due().exists() or backfill.under_way() or idle.exclude(problem="").exists()
    if wanted and (count := idle.filter(scores=True).count()):
        wakeups.wake(wakeups.SCORING, count)
    if training_jobs.queued().exists() and Worker.objects.alive().exists():
        wakeups.wake(wakeups.TRAINING)
