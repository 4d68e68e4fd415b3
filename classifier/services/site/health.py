"""Health checks of each part of the site, for the status page, the readiness endpoint and the banner."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

from django.conf import settings
from django.db import connection
from django.db.models import Count, Min, Q, QuerySet
from django.db.models.functions import Now

from classifier.models import Case, Process, Status, Worker
from classifier.models.cases import WAITING
from classifier.services.monitoring import disk, processes
from classifier.services.shared import files
from classifier.services.shared.jobs import DATABASE_AWAY
from cxrweb.celery import app

logger = logging.getLogger(__name__)

NO_WORKER = (
    "No worker is running, or the first is still starting. Uploads are kept, and will be scored once a "
    "worker is ready."
)


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str

    @property
    def title(self) -> str:
        return "HL7 receiver" if self.name == Process.Part.HL7 else self.name.capitalize()

    @property
    def is_essential(self) -> bool:
        """Return whether a failure of this check makes the site not ready.

        Low disk space, or the loss of one of several workers, is only a warning.
        """
        return self.name not in ("disk", "processes")


@dataclass(frozen=True)
class Backlog:
    queued: int
    running: int
    failed: int
    oldest: datetime | None


def scoring_problem() -> str:
    """Return why nothing can be scored at the moment, or an empty string."""
    problems = list(Worker.objects.alive().filter(scores=True).values_list("problem", flat=True))
    if not problems:
        return NO_WORKER
    return f"Cases stay queued for now. {problems[0]}" if all(problems) else ""


def recent_workers() -> QuerySet[Worker]:
    return Worker.objects.with_alive().filter(seen_at__gt=Now() - timedelta(days=1))


def _runs_here(part: Process.Part) -> bool:
    return Process.objects.alive().filter(part=part, host=socket.gethostname()).exists()


def worker_is_healthy() -> bool:
    return Worker.objects.alive().filter(node__startswith=f"{socket.gethostname()}/", problem="").exists()


def sweep_is_healthy() -> bool:
    """Return whether a sweep runs on this machine and has promptly requeued the cases of dead workers."""
    neglected = Case.objects.filter(status=Status.RUNNING, lease_until__lt=Now() - settings.LEASE)
    return _runs_here(Process.Part.SWEEP) and not neglected.exists()


def receiver_is_healthy() -> bool:
    return _listens_here(Process.Part.RECEIVER, settings.DICOM_HOST, settings.DICOM_PORT)


def hl7_is_healthy() -> bool:
    return _listens_here(Process.Part.HL7, settings.HL7_HOST, settings.HL7_PORT)


def _listens_here(part: Process.Part, host: str, port: int) -> bool:
    host = "localhost" if host in ("0.0.0.0", "::") else host
    with suppress(OSError), socket.create_connection((host, port), 2):
        return _runs_here(part)
    return False


def backlog() -> Backlog:
    queued = Q(status=Status.QUEUED)
    figures = Case.objects.with_status(*WAITING, Status.FAILED).aggregate(
        queued=Count("pk", filter=queued),
        running=Count("pk", filter=Q(status=Status.RUNNING)),
        failed=Count("pk", filter=Q(status=Status.FAILED)),
        oldest=Min("created_at", filter=queued),
    )
    return Backlog(**figures)


def checks() -> list[Check]:
    parts = [Process.Part.SWEEP]
    with suppress(*DATABASE_AWAY):
        parts = processes.required()
    probes: dict[str, Callable[[], tuple[bool, str]]] = {
        "database": _database,
        "broker": _broker,
        "storage": _storage,
        "workers": _workers,
        **{part.value: partial(_process, part) for part in parts},
        "disk": _disk,
        "processes": _no_losses,
    }
    return [_check(name, probe) for name, probe in probes.items()]


def _check(name: str, probe: Callable[[], tuple[bool, str]]) -> Check:
    try:
        return Check(name, *probe())
    except Exception as error:  # Any error means that this part is not working.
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
    """Write, read and remove a test file.

    Its old versions are removed too, so that none pile up in a bucket.
    """
    key = f"probes/{uuid4().hex}"
    files.write(key, key.encode())
    is_sound = files.read(key) == key.encode()
    files.remove([key])
    return is_sound, "S3" if "bucket_name" in settings.STORAGES["default"]["OPTIONS"] else "Data folder"


def _workers() -> tuple[bool, str]:
    problem = scoring_problem()
    return not problem, problem or f"{Worker.objects.ready().count()} scoring"


def _process(part: Process.Part) -> tuple[bool, str]:
    problem = processes.problem_of(part)
    return not problem, problem or "Running"


def _disk() -> tuple[bool, str]:
    space = disk.space()
    return not space.is_low, str(space)


def _no_losses() -> tuple[bool, str]:
    losses = processes.losses()
    return not losses, " ".join(losses.values()) or "None has stopped unexpectedly"
