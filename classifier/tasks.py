"""Celery tasks and worker hooks.

Task messages only wake a worker, which then finds its work in the database.
"""

import logging
import os
import signal
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import billiard
from celery import bootsteps, signals
from django.conf import settings
from django.db import connection
from filelock import FileLock

from classifier.services.shared import jobs, wakeups
from classifier.services.worker import heartbeat, scoring_loop, training_run
from classifier.services.worker.process import NoModel, WorkerOptions, WorkerProcess
from classifier.services.worker.shadow_runner import ShadowRunner
from cxrweb.celery import app

logger = logging.getLogger(__name__)

# The signal that asks a pool process to stop. SIGURG is ignored by default, so it cannot kill a process that
# has not yet installed its handler.
WIND_DOWN = signal.SIGURG


@cache
def this_process() -> WorkerProcess:
    return WorkerProcess(WorkerOptions.inherited())


@signals.worker_process_init.connect
def warm_up(**_: Any) -> None:
    process = this_process()
    _share_pipes_by(process.options)
    signal.signal(WIND_DOWN, lambda *_: setattr(process, "stopping", True))
    jobs.once_database_is_back(process.check_in)
    with suppress(NoModel, *jobs.DATABASE_AWAY):
        if process.options.scores:
            process.active_model()


def _share_pipes_by(options: WorkerOptions) -> None:
    """Replace the locks on the pool's pipes with file locks, which are released when their holder dies.

    If a process died while holding one of billiard's own locks, the whole pool would hang.
    """
    pool_worker = billiard.current_process()._target
    for pipe, lock, file in zip(
        (pool_worker.inq, pool_worker.outq), ("_rlock", "_wlock"), options.pool_locks, strict=True
    ):
        if getattr(pipe, lock):
            setattr(pipe, lock, FileLock(file, poll_interval=0.02))


@signals.worker_shutting_down.connect
def wind_down(**_: Any) -> None:
    """Ask each pool process to stop after its current image, without finishing the rest of its task."""
    for child in billiard.active_children():
        with suppress(ProcessLookupError):
            os.kill(child.pid, WIND_DOWN)


@app.task(name=wakeups.SCORING, time_limit=settings.SCORING_TIME_LIMIT.total_seconds())
def score() -> None:
    scoring_loop.score_for_a_turn(this_process())


@app.task(name=wakeups.TRAINING)
def train() -> None:
    training_run.run_next(this_process())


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
                heartbeat.beat(node, lambda: worker.pool.info["processes"])
            except Exception:
                if worker.pool.active:  # A pool that has closed can no longer list its processes.
                    logger.exception("A heartbeat was missed")
                connection.close()


class Shadows(bootsteps.StartStopStep):
    """Runs the shadow models alongside the pool, if this worker scores images."""

    requires = ("celery.worker.components:Pool",)
    runner: ShadowRunner | None = None

    def start(self, worker: Any) -> None:
        if WorkerOptions.inherited().scores:
            self.runner = ShadowRunner()
            self.runner.start()

    def stop(self, worker: Any) -> None:
        if self.runner:
            self.runner.stop()


app.steps["worker"].update([Heartbeat, Shadows])
