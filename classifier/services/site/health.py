"""Whether each part of the site works, for the status page, the readiness endpoint and the banner."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from django.conf import settings
from django.db import connection
from django.db.models import Count, Min, Q, QuerySet
from django.db.models.functions import Now

from classifier.models import Case, Status, Worker
from classifier.services.shared import files
from cxrweb.celery import app

logger = logging.getLogger(__name__)

NO_WORKER = "No worker is running, or the first is still starting. Uploads are kept, and scored once one is."


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class Backlog:
    queued: int
    running: int
    failed: int
    oldest: datetime | None


def scoring_problem() -> str:
    """Why nothing can be scored at the moment, or an empty string."""
    problems = list(Worker.objects.alive().filter(scores=True).values_list("problem", flat=True))
    if not problems:
        return NO_WORKER
    return f"Cases stay queued for now. {problems[0]}" if all(problems) else ""


def recent_workers() -> QuerySet[Worker]:
    return Worker.objects.with_alive().filter(seen_at__gt=Now() - timedelta(days=1))


def has_worker(host: str) -> bool:
    return Worker.objects.alive().filter(node__startswith=f"{host}/", problem="").exists()


def is_swept() -> bool:
    """No dead worker's case has lain for a whole lease without being queued again."""
    return not Case.objects.filter(status=Status.RUNNING, lease_until__lt=Now() - settings.LEASE).exists()


def receiver_listens() -> bool:
    host = "localhost" if settings.DICOM_HOST in ("0.0.0.0", "::") else settings.DICOM_HOST
    with suppress(OSError), socket.create_connection((host, settings.DICOM_PORT), 2):
        return True
    return False


def backlog() -> Backlog:
    queued = Q(status=Status.QUEUED)
    figures = Case.objects.filter(status__in=[Status.QUEUED, Status.RUNNING, Status.FAILED]).aggregate(
        queued=Count("pk", filter=queued),
        running=Count("pk", filter=Q(status=Status.RUNNING)),
        failed=Count("pk", filter=Q(status=Status.FAILED)),
        oldest=Min("created_at", filter=queued),
    )
    return Backlog(**figures)


def checks() -> list[Check]:
    probes = {"database": _database, "broker": _broker, "storage": _storage, "workers": _workers}
    return [_check(name, probe) for name, probe in probes.items()]


def _check(name: str, probe: Callable[[], tuple[bool, str]]) -> Check:
    try:
        return Check(name, *probe())
    except Exception as error:  # Whatever stops a probe is its answer.
        logger.warning("The %s failed its check (%s)", name, type(error).__name__)
        return Check(
            name, False, f"Not working ({getattr(error, 'strerror', None) or type(error).__name__})."
        )


def _database() -> tuple[bool, str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return True, connection.display_name


def _broker() -> tuple[bool, str]:
    with app.connection_for_write(transport_options={"max_retries": 0}) as broker:
        broker.default_channel.queue_declare("scoring")
    return True, "Redis" if settings.REDIS_URL else "Embedded"


def _storage() -> tuple[bool, str]:
    """The probe is removed with its versions, which would otherwise pile up in a bucket."""
    key = f"probes/{uuid4().hex}"
    files.write(key, key.encode())
    is_sound = files.read(key) == key.encode()
    files.remove([key])
    return is_sound, "S3" if "bucket_name" in settings.STORAGES["default"]["OPTIONS"] else "Data folder"


def _workers() -> tuple[bool, str]:
    problem = scoring_problem()
    return not problem, problem or f"{Worker.objects.ready().count()} scoring"
