import logging
import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import connection
from threadpoolctl import threadpool_limits

from classifier.management.site_command import SiteCommand
from classifier.services.integrations import dispatcher
from classifier.services.metrics import kept
from classifier.services.monitoring.watch import Watch
from classifier.services.worker.sweep import sweep
from cxrweb.supervisor import stop_requested

logger = logging.getLogger(__name__)


class Command(SiteCommand):
    help = "Runs the background work that needs no model. `serve` runs this for you."

    def handle(self, **_: Any) -> None:
        # Plain loops and not Celery beat, since they have to go on while the broker is down.
        stop, seconds = stop_requested(), settings.SWEEP_INTERVAL.total_seconds()
        threadpool_limits(1)  # BLAS's threads would spin on the workers' cores.
        chores = {
            kept.refresh: seconds,
            dispatcher.Dispatcher(): dispatcher.PAUSE_SECONDS,
            Watch(): 5 * seconds,
        }
        for chore, pause in chores.items():
            threading.Thread(target=_repeat, args=(chore, pause, stop), daemon=True).start()
        _repeat(sweep, seconds, stop)


def _repeat(chore: Callable[[], object], pause: float, stop: threading.Event) -> None:
    while not stop.wait(pause):
        try:
            chore()
        except Exception:
            logger.exception("Background work was cut short")
            connection.close()
            stop.wait(settings.SWEEP_INTERVAL.total_seconds())
