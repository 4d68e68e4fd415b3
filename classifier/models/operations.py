import secrets
from typing import Self

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone


def random_salt() -> str:
    return secrets.token_hex(32)


class SiteSettings(models.Model):
    reads_required = models.SmallIntegerField("reads a case", choices=[(1, "One"), (2, "Two")], default=1)
    keep_originals_days = models.PositiveSmallIntegerField(
        "days to keep originals", null=True, blank=True, validators=[MinValueValidator(1)]
    )
    # True from an erasure until SQLite's write-ahead log, which still holds the erased rows, has been
    # emptied.
    log_holds_erased = models.BooleanField(default=False, editable=False)
    # The key of the last `Change` that monitoring has processed.
    monitored_change = models.BigIntegerField(default=0, editable=False)
    # The last `Change` key before the site was restored from a backup. A client with an older cursor must
    # read the change feed from the start.
    restored_change = models.BigIntegerField(default=0, editable=False)
    # This is separate from SECRET_KEY, because pseudonyms and the held-out set must stay the same after a
    # restore or a change of that key.
    pseudonym_salt = models.CharField(max_length=64, default=random_salt, editable=False)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_site")]

    def __str__(self) -> str:
        return "Site settings"

    @classmethod
    def load(cls) -> "SiteSettings":
        return cls.objects.get_or_create(pk=1)[0]


def _has_recent_heartbeat() -> Q:
    # A heartbeat far in the future was recorded before the clock was set back, so it does not count.
    return Q(seen_at__gt=Now() - settings.LEASE, seen_at__lt=Now() + settings.LEASE)


class ProcessQuerySet(models.QuerySet["Process"]):
    def with_alive(self) -> Self:
        is_alive = _has_recent_heartbeat() & Q(state=Process.State.RUNNING)
        return self.annotate(is_alive=models.ExpressionWrapper(is_alive, models.BooleanField()))

    def alive(self) -> Self:
        return self.with_alive().filter(is_alive=True)

    def ended(self) -> Self:
        return self.with_alive().filter(is_alive=False)

    def lost(self) -> Self:
        """Return the processes that ended or froze without being asked to stop."""
        return self.ended().exclude(state=Process.State.STOPPED)


class Process(models.Model):
    """One run of the `web`, `sweep`, `dicom`, `hl7` or `worker` command.

    It is kept until another replaces it.
    """

    class Part(models.TextChoices):
        WEB = "web", "web server"
        SWEEP = "sweep", "sweep"
        RECEIVER = "receiver", "DICOM receiver"
        HL7 = "hl7", "HL7 receiver"
        WORKER = "worker", "worker"

    class State(models.TextChoices):
        RUNNING = "running"
        STOPPED = "stopped"
        CRASHED = "crashed"

    id = models.UUIDField(primary_key=True)
    part = models.CharField(max_length=8, choices=Part)
    host = models.CharField(max_length=300)
    pid = models.PositiveIntegerField()
    state = models.CharField(max_length=8, choices=State, default=State.RUNNING)
    started_at = models.DateTimeField(db_default=Now())
    seen_at = models.DateTimeField()

    objects = ProcessQuerySet.as_manager()

    class Meta:
        ordering = ["part", "host", "pid"]

    def __str__(self) -> str:
        return f"{self.get_part_display()} on {self.host}"


class WorkerQuerySet(models.QuerySet["Worker"]):
    def with_alive(self) -> Self:
        return self.annotate(
            is_alive=models.ExpressionWrapper(_has_recent_heartbeat(), models.BooleanField())
        )

    def alive(self) -> Self:
        return self.with_alive().filter(is_alive=True)

    def ready(self) -> Self:
        return self.alive().filter(scores=True, problem="")


class Worker(models.Model):
    """One process in a worker's pool. Its id is stored in the `claim` field of the jobs that it takes."""

    id = models.UUIDField(primary_key=True)
    node = models.CharField(max_length=300)
    pid = models.PositiveIntegerField()
    scores = models.BooleanField(default=True)
    engine = models.CharField(max_length=40, blank=True)
    model = models.CharField(max_length=120, blank=True)
    problem = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField()

    objects = WorkerQuerySet.as_manager()

    class Meta:
        ordering = ["node", "pid"]

    def __str__(self) -> str:
        return f"{self.node} ({self.pid})"


class Submission(models.Model):
    """A processed form submission, recorded so that a double click or reload does not repeat it."""

    key = models.CharField(max_length=64, primary_key=True)
    # The URL that the submission redirected to. It is empty while the submission is still being processed.
    location = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.key


class PendingRemoval(models.Model):
    """A storage key prefix whose files the sweep deletes at `due_at`.

    The files either belong to no case, or belong to a new case that has not been committed yet.
    """

    prefix = models.CharField(max_length=100, primary_key=True)
    due_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.prefix
