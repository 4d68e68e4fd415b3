"""Celery's side of a worker. A message is only a nudge: the database says what there is to do."""

import logging
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from celery import bootsteps, signals
from django.conf import settings
from django.db import connection

from classifier.services import heartbeat, nudges, queue, shifts, training_jobs
from classifier.services.worker_process import NoModel, WorkerOptions, WorkerProcess
from cxrweb.celery import app

logger = logging.getLogger(__name__)


@cache
def this_process() -> WorkerProcess:
    return WorkerProcess(WorkerOptions.inherited())


@signals.worker_process_init.connect
def warm_up(**_: Any) -> None:
    process = this_process()
    with suppress(NoModel, *queue.DATABASE_AWAY):
        process.check_in()
        if process.options.scores:
            process.active_model()


@app.task(name=nudges.SCORING, time_limit=settings.SCORING_TIME_LIMIT.total_seconds())
def score() -> None:
    shifts.score_for_a_shift(this_process())


@app.task(name=nudges.TRAINING)
def train() -> None:
    training_jobs.run_next(this_process())


class Heartbeat(bootsteps.StartStopStep):
    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.run, args=[worker], daemon=True)
        self.thread.start()

    def run(self, worker: Any) -> None:
        node = WorkerOptions.inherited().node
        while not self.stopping.wait(settings.HEARTBEAT.total_seconds()):
            try:
                heartbeat.beat(node, worker.pool.info["processes"])
            except Exception:
                logger.exception("A heartbeat was missed")
                connection.close()


app.steps["worker"].add(Heartbeat)
