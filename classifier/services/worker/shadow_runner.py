"""Runs shadow models from a worker's main process, with one thread and one child process per version."""

import logging
import threading
import time

from django.conf import settings
from django.db import connection

from classifier.models import ModelVersion
from classifier.services.shared import jobs
from classifier.services.worker.shadow_scoring import ShadowScorer, versions_with_work

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# A model that has had nothing to score for this long is unloaded to free its memory.
IDLE_SECONDS = 600
STOP_SECONDS = 3


class Lane(threading.Thread):
    """A thread that scores images with one version, until it has been idle for long or is asked to stop."""

    def __init__(self, version: ModelVersion) -> None:
        super().__init__(daemon=True)
        self.scorer = ShadowScorer(version)
        self.started_at = time.monotonic()
        self.has_work = threading.Event()
        self.is_idle = self.is_leaving = False

    def run(self) -> None:
        try:
            while not self.is_leaving:
                self.has_work.clear()
                if not self.scorer.score_next():
                    connection.close()
                    self.is_idle = True
                    if not (self.is_leaving or self.has_work.wait(IDLE_SECONDS)):
                        return
                    self.is_idle = False
        except jobs.DATABASE_AWAY:
            logger.exception("Shadow scoring met an outage")
            connection.close()
            jobs.once_database_is_back(self.scorer.put_back)
        except Exception:
            # The job's lease expires, and the sweep counts that as a failed attempt.
            logger.exception("Shadow scoring was cut short")
        finally:
            self.scorer.close()
            connection.close()

    def leave(self) -> None:
        """Ask the thread to end after its current image."""
        self.is_leaving = True
        self.has_work.set()


class ShadowRunner(threading.Thread):
    """A thread that starts a `Lane` for each version that has work, and renews the leases of their jobs."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._stopping = threading.Event()
        self._lanes: dict[int, Lane] = {}
        self._last_started: dict[int, float] = {}
        self._next_renewal = 0.0

    def run(self) -> None:
        while not self._stopping.wait(min(POLL_SECONDS, settings.HEARTBEAT.total_seconds())):
            try:
                self._lanes = {pk: lane for pk, lane in self._lanes.items() if lane.is_alive()}
                self._renew_leases()
                self._hand_out_work()
            except Exception:
                logger.exception("The shadow queue could not be read")
                connection.close()
                self._stopping.wait(settings.HEARTBEAT.total_seconds())
        connection.close()

    def stop(self) -> None:
        """Kill the models' processes at once. The images that they were scoring are queued again."""
        self._stopping.set()
        self.join(STOP_SECONDS)
        for lane in self._lanes.values():
            lane.leave()
            lane.scorer.interrupt()
        deadline = time.monotonic() + STOP_SECONDS
        for lane in self._lanes.values():
            lane.join(max(0, deadline - time.monotonic()))

    def _renew_leases(self) -> None:
        busy = [lane.scorer.id for lane in self._lanes.values() if not lane.is_idle]
        if busy and time.monotonic() > self._next_renewal:
            jobs.extend_leases(busy, settings.LEASE)
            self._next_renewal = time.monotonic() + settings.HEARTBEAT.total_seconds()

    def _hand_out_work(self) -> None:
        """Wake or start each version's lane. If there are too few lanes, the versions take turns."""
        versions = list(versions_with_work())
        without_lane = 0
        for version in sorted(versions, key=lambda each: self._last_started.get(each.pk, 0)):
            if lane := self._lanes.get(version.pk):
                lane.has_work.set()
            elif len(self._lanes) < settings.SHADOW_PROCESSES:
                lane = self._lanes[version.pk] = Lane(version)
                self._last_started[version.pk] = lane.started_at
                lane.start()
            else:
                without_lane += 1
        turn_began = time.monotonic() - settings.SCORING_TURN.total_seconds()
        can_leave = [lane for lane in self._lanes.values() if lane.is_idle or lane.started_at < turn_began]
        for lane in sorted(can_leave, key=lambda each: (not each.is_idle, each.started_at))[:without_lane]:
            lane.leave()
