import logging
from typing import Any

from django.conf import settings
from django.db import connection

from classifier.management.site_command import SiteCommand
from classifier.services.worker.sweep import sweep
from cxrweb.supervisor import stop_requested

logger = logging.getLogger(__name__)


class Command(SiteCommand):
    help = "Keeps queueing again what a dead worker or a lost message left. `serve` runs this for you."

    def handle(self, **_: Any) -> None:
        # A plain loop and not Celery beat, since it has to go on while the broker is down.
        stop = stop_requested()
        while not stop.wait(settings.SWEEP_INTERVAL.total_seconds()):
            try:
                sweep()
            except Exception:
                logger.exception("A sweep was cut short")
                connection.close()
