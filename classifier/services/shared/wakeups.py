"""Sends broker messages that tell workers to check for work.

The messages carry no data. If one is lost, the work only waits until the next sweep.
"""

import logging

from classifier.models import Case, Status, Worker
from cxrweb.celery import app

logger = logging.getLogger(__name__)

SCORING = "scoring"
TRAINING = "training"
QUEUES = (SCORING, TRAINING)
BACKLOG = 16


def wake(queue: str, times: int = 1) -> None:
    try:
        # Without max_retries=0, kombu would keep the request waiting while the broker is down.
        with app.connection_for_write(transport_options={"max_retries": 0}) as broker:
            for _ in range(times):
                app.send_task(queue, queue=queue, connection=broker)
    except Exception as error:  # Each transport has its own errors, and none should fail an upload.
        logger.warning("The broker took no message (%s); the sweep will try again", type(error).__name__)


def announce_cases(count: int = 1) -> None:
    """Wake a worker process for each of `count` newly queued cases, unless a backlog keeps them busy."""
    if count and not Case.objects.filter(status=Status.QUEUED)[BACKLOG + count - 1 :].exists():
        wake(SCORING, 1 if count == 1 else min(count, Worker.objects.ready().count() or 1))
