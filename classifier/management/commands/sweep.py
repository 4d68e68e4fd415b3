from collections.abc import Callable
from typing import Any

from django.conf import settings
from threadpoolctl import threadpool_limits

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.integrations import dispatcher
from classifier.services.metrics import kept
from classifier.services.monitoring import processes, watch
from classifier.services.radiology import extraction
from classifier.services.worker import upkeep
from classifier.services.worker.sweep import sweep
from cxrweb.supervisor import stop_requested


class Command(SiteCommand):
    help = (
        "Runs the background tasks that need no model, such as requeuing abandoned jobs, sending results "
        "and monitoring. `serve` starts it for you."
    )

    def handle(self, **_: Any) -> None:
        # These tasks run in plain loops instead of Celery beat, because they must continue while the broker
        # is down.
        stop, seconds = stop_requested(), settings.SWEEP_INTERVAL.total_seconds()
        threadpool_limits(1)  # Idle BLAS threads would busy-wait on cores that the workers need.
        essential = sweeping, dispatching, watching = [
            processes.Chore(work) for work in (sweep, dispatcher.Dispatcher(), watch.Watch())
        ]
        chores: dict[Callable[[], object], float] = {
            kept.refresh: seconds,
            upkeep.refresh_statistics: seconds,
            extraction.read_again: seconds,
            dispatching: dispatcher.PAUSE_SECONDS,
            watching: 5 * seconds,
            watch.check_films: 5 * seconds,
        }
        with processes.running(Process.Part.SWEEP, essential):
            for chore, pause in chores.items():
                processes.repeat_in_background(chore, pause, stop)
            processes.repeat(sweeping, seconds, stop)
