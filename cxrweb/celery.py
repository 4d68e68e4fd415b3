import logging
import os
from typing import Any

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cxrweb.settings")
# Skip Django's system checks, which would import every view into each worker process.
os.environ["CELERY_SKIP_CHECKS"] = "1"

app = Celery("cxrweb", include=["classifier.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")


@signals.setup_logging.connect
def keep_djangos_logging(**_: Any) -> None:
    """Keep Django's logging configuration, which Celery replaces unless this signal has a receiver."""
    logging.captureWarnings(True)
