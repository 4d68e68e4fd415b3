"""What a worker does on a wake-up."""

import logging
import time

from django.conf import settings

from classifier.models import Case
from classifier.services.shared import wakeups
from classifier.services.worker import backfill, queue, scoring
from classifier.services.worker.process import NoModel, WorkerProcess

logger = logging.getLogger(__name__)


def score_for_a_turn(process: WorkerProcess) -> None:
    """Works until nothing waits. A long backlog is handed back now and then, so other queues get a turn."""
    end = time.monotonic() + settings.SCORING_TURN.total_seconds()
    try:
        process.check_in()
        while not process.stopping and (scoring.score_next(process) or backfill.score_next(process)):
            if time.monotonic() > end:
                wakeups.wake(wakeups.SCORING)
                return
    except NoModel:
        pass
    except Exception as error:
        logger.exception("A scoring turn was cut short")
        give_up = queue.put_back if isinstance(error, queue.DATABASE_AWAY) else queue.abandon
        queue.once_database_is_back(lambda: give_up(Case.objects.filter(claim=process.id)))
