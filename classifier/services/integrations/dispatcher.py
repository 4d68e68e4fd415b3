"""Runs the work for each destination in its own thread, so that a slow destination delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from classifier.dicomnet.client import Unreachable
from classifier.models import Destination, Peer, Webhook
from classifier.services.integrations import deliveries, pulling, sending, webhooks
from classifier.services.shared import jobs

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 0.15
Work = Callable[[Any, UUID], None]


def due() -> Iterator[tuple[Work, Destination]]:
    is_not_resting = Q(paused=False) & (Q(not_before=None) | jobs.has_passed("not_before"))
    for webhook in Webhook.objects.filter(is_not_resting).exclude(retry_after__gt=timezone.now()):
        if jobs.due(deliveries.owed_to(webhook)).exists():
            yield webhooks.deliver, webhook
    for peer in Peer.objects.filter(is_not_resting, port__isnull=False):
        if jobs.due(deliveries.owed_to(peer)).exists():
            yield sending.send_owed, peer
        if jobs.due(peer.pulls.all()).exists():
            yield pulling.work, peer


def run(work: Work, destination: Destination, claim: UUID) -> None:
    try:
        work(destination, claim)
    except Unreachable as error:
        deliveries.note_state(destination, str(error))


class Dispatcher:
    def __init__(self) -> None:
        self._busy: dict[tuple[Work, int], UUID] = {}
        self._renewed_at = 0.0

    def __call__(self) -> None:
        if self._busy and time.monotonic() > self._renewed_at + settings.HEARTBEAT.total_seconds():
            jobs.extend_leases(list(self._busy.values()), settings.LEASE)
            self._renewed_at = time.monotonic()
        # Note the busy threads before the query. A thread that ends during the query may have postponed its
        # work, which must not be started again at once.
        were_busy = set(self._busy)
        for work, destination in due():
            if (key := (work, destination.pk)) not in were_busy:
                self._busy[key] = uuid4()
                threading.Thread(target=self._run, args=(work, destination), daemon=True).start()

    def _run(self, work: Work, destination: Destination) -> None:
        try:
            run(work, destination, self._busy[work, destination.pk])
        except Exception:  # The job's lease expires, and the sweep then queues it again.
            logger.exception("A delivery or pull was cut short")
            time.sleep(settings.SWEEP_INTERVAL.total_seconds())
        finally:
            connection.close()
            del self._busy[work, destination.pk]
