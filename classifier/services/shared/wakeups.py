"""Tells workers that there is work. A wake-up says nothing else, and losing one only costs a sweep's wait."""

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
        # max_retries is kombu's, which would otherwise keep a request waiting on a dead broker.
        with app.connection_for_write(transport_options={"max_retries": 0}) as broker:
            for _ in range(times):
                app.send_task(queue, queue=queue, connection=broker)
    except Exception as error:  # Each transport has its own errors, and none may fail an upload.
        logger.warning("The broker took no message (%s); the sweep will try again", type(error).__name__)


def announce_cases(count: int = 1) -> None:
    """Wake a process for each of these newly queued cases, unless an earlier backlog keeps them all awake."""
    if count and not Case.objects.filter(status=Status.QUEUED)[BACKLOG + count - 1 :].exists():
        wake(SCORING, 1 if count == 1 else min(count, Worker.objects.ready().count() or 1))
