"""The loop that a worker process runs when it is woken."""

import logging
import time
from collections.abc import Callable
from functools import partial

from django.conf import settings
from django.db.models import QuerySet

from classifier.services.shared import jobs, wakeups
from classifier.services.worker import backfill, derived_files, scoring
from classifier.services.worker.process import NoModel, WorkerProcess

logger = logging.getLogger(__name__)


def score_for_a_turn(process: WorkerProcess) -> None:
    """Process viewer images, queued cases and backfills, in that order, until no work is left.

    After `SCORING_TURN`, send a new wake-up and return, so that a long backlog does not starve other queues.
    """
    end = time.monotonic() + settings.SCORING_TURN.total_seconds()
    try:
        process.check_in_if_missing()
        while not process.stopping and (
            derived_files.make_next(process.id) or scoring.score_next(process) or backfill.work_next(process)
        ):
            if time.monotonic() > end:
                wakeups.wake(wakeups.SCORING)
                return
    except (NoModel, OSError, *jobs.DATABASE_AWAY) as error:
        if not isinstance(error, NoModel):
            logger.exception("A scoring turn met an outage")
        _let_go(process, partial(jobs.put_back, pause=settings.SWEEP_INTERVAL))
    except Exception:
        logger.exception("A scoring turn was cut short")
        _let_go(process, jobs.abandon)


def _let_go(process: WorkerProcess, give_up: Callable[[QuerySet], None]) -> None:
    def let_go() -> None:
        for claimed in jobs.running(claim=process.id):
            give_up(claimed)

    jobs.once_database_is_back(let_go)
