"""Records a heartbeat for each of the site's processes, so that a stopped process can be detected."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import uuid4

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.db.models.functions import Now

from classifier.models import Process
from classifier.services.shared.jobs import DATABASE_AWAY

logger = logging.getLogger(__name__)

Part = Process.Part
State = Process.State
CONSEQUENCES: dict[str, str] = {
    Part.SWEEP: "Results, webhooks, pulls and monitoring wait until it is started.",
    Part.RECEIVER: "No images can arrive by DICOM until it is started.",
    Part.HL7: "No radiology reports can arrive by HL7 until it is started.",
}


def repeat(chore: Callable[[], object], pause: float, stop: threading.Event) -> None:
    """Run the chore after each pause until `stop` is set. An error is logged, and does not end the loop."""
    while not stop.wait(pause):
        try:
            chore()
        except Exception:
            logger.exception("Background work was cut short")
            connection.close()
            stop.wait(settings.SWEEP_INTERVAL.total_seconds())
    connection.close()


def repeat_in_background(
    chore: Callable[[], object], pause: float, stop: threading.Event
) -> threading.Thread:
    thread = threading.Thread(target=repeat, args=(chore, pause, stop), daemon=True)
    thread.start()
    return thread


class Chore:
    """A repeated background task that records when it last finished."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._finished_at = work, time.monotonic()

    def __call__(self) -> None:
        self._work()
        self._finished_at = time.monotonic()

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self._finished_at > 20 * settings.LEASE.total_seconds()


class Heartbeat:
    def __init__(self, part: Part) -> None:
        self.id, self.part = uuid4(), part
        self._write()
        self.started_at = Process.objects.get(pk=self.id).started_at

    def _write(self) -> None:
        if not Process.objects.filter(pk=self.id).update(seen_at=Now()):
            Process.objects.create(
                id=self.id, part=self.part, host=socket.gethostname(), pid=os.getpid(), seen_at=Now()
            )

    def __call__(self) -> None:
        """Record that this process is alive, and delete the records of the processes that it has replaced.

        Those records are deleted after half of `settings.LEASE`, so that a quick restart is never reported as
        an outage.
        """
        self._write()
        has_ended = ~Q(state=State.RUNNING) | Q(seen_at__lt=Now() - settings.LEASE / 2)
        replaced = Process.objects.filter(has_ended, part=self.part, seen_at__lt=self.started_at)
        if replaced.exists():
            replaced.delete()


@contextmanager
def running(part: Part, chores: Sequence[Chore] = ()) -> Iterator[None]:
    """Send this process's heartbeats while the `with` block runs, and then record how it ended.

    Heartbeats stop while any of the chores is stuck, because the process is then not doing its job.
    """

    def beat() -> None:
        if not any(chore.is_stuck for chore in chores):
            heartbeat()

    heartbeat, stop, state = Heartbeat(part), threading.Event(), State.CRASHED
    heartbeat()
    thread = repeat_in_background(beat, settings.HEARTBEAT.total_seconds(), stop)
    try:
        yield
        state = State.STOPPED
    finally:
        stop.set()
        thread.join(settings.HEARTBEAT.total_seconds())
        with suppress(*DATABASE_AWAY):
            Process.objects.filter(pk=heartbeat.id).update(state=state)


def is_running(part: Part) -> bool:
    return Process.objects.alive().filter(part=part).exists()


def required() -> list[Part]:
    """Return the background processes that must be running.

    The DICOM and HL7 receivers are required only if they have been started before.
    """
    started = set(Process.objects.values_list("part", flat=True))
    return [Part.SWEEP, *(part for part in (Part.RECEIVER, Part.HL7) if part in started)]


def problem_of(part: Part) -> str:
    """Return what is wrong if this required process is not running, or else an empty string."""
    return "" if is_running(part) else f"The {part.label} is not running. {CONSEQUENCES[part]}"


def losses() -> dict[str, str]:
    """Describe the processes that ended unexpectedly and have not been replaced, by part."""
    return {each.part: f"The {each} stopped unexpectedly." for each in Process.objects.lost()}


def forget_ended(*parts: str) -> None:
    """Stop reporting these kinds of process as missing, because they were shut down on purpose."""
    Process.objects.ended().filter(part__in=parts).delete()
