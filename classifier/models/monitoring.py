from django.db import models
from django.db.models import Q
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.patients import FACT_LENGTH

# Long enough for a room's name, which is a device name and a station name.
ROOM_LENGTH = 300


class Change(models.Model):
    """The latest change to a case.

    Database triggers write these rows, whose keys increase in commit order.
    """

    case = models.UUIDField(unique=True)
    gone = models.BooleanField()
    # The case's date, which tells monitoring which week to recompute. Monitoring clears it once the case is
    # gone.
    date = models.DateField(null=True)

    def __str__(self) -> str:
        return f"Change {self.pk}"


class StaleDay(models.Model):
    """A day whose weekly figures are out of date, because a case has moved to another date or room.

    A database trigger writes these rows, because `Change` holds only a case's current date. Monitoring also
    adds rows for the weeks that it postpones to its next run.
    """

    date = models.DateField()

    def __str__(self) -> str:
        return f"Stale day {self.pk}"


class Rescoring(models.Model):
    """Tracks a new model's scoring of one room's baseline images.

    Drift detection for the room waits until it is done.
    """

    version = models.ForeignKey("ModelVersion", models.CASCADE, related_name="+")
    device = models.CharField(max_length=FACT_LENGTH, blank=True)
    station = models.CharField(max_length=FACT_LENGTH, blank=True)
    done = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "device", "station"], name="rescored_once")]

    def __str__(self) -> str:
        return f"Rescoring {self.pk}"


class Departure(models.Model):
    """Records that a user or DICOM node knew a case's id, so the change feed can say that it is gone."""

    case = models.UUIDField(db_index=True)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    peer = models.ForeignKey("Peer", models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return f"Departure {self.pk}"


class WeeklyTally(models.Model):
    """One week's figures for a room, a make and model of device, a site, or all images."""

    class By(models.TextChoices):
        ALL = "all"
        DEVICE = "device"
        ROOM = "room"
        SITE = "site"

    week = models.DateField()
    by = models.CharField(max_length=8, choices=By)
    name = models.CharField(max_length=ROOM_LENGTH, blank=True)
    films = models.PositiveIntegerField()
    held = models.FloatField()
    failed = models.FloatField()
    seconds_to_result = models.FloatField(null=True)
    scored = models.PositiveIntegerField(default=0)
    # These are shares of the scored images, and are null if there are none.
    abnormal = models.FloatField(null=True)
    covid19 = models.FloatField(null=True)
    uncertain = models.FloatField(null=True)
    unfamiliar = models.FloatField(null=True)

    # The make and model of a room's device.
    device = models.CharField(max_length=FACT_LENGTH, blank=True)
    # The number of scored images whose radiology report has a label for pneumonia, and the number whose
    # report is uncertain about it.
    reports = models.PositiveIntegerField(default=0)
    uncertain_reports = models.PositiveIntegerField(null=True, default=0)
    # Each is an `Estimate` measured against the reports that are not uncertain. It is null if `reports` is 0.
    agreement = models.JSONField(null=True)
    sensitivity = models.JSONField(null=True)
    specificity = models.JSONField(null=True)

    class Meta:
        ordering = ["-week", "by", "name"]
        constraints = [models.UniqueConstraint(fields=["by", "name", "week"], name="one_tally_a_week")]
        indexes = [models.Index(fields=["week"], name="tallies_by_week")]

    def __str__(self) -> str:
        return f"Week of {self.week}"


class ReportedWeek(models.Model):
    """Whether the model agreed with each radiology report in one week, packed for fast reading."""

    week = models.DateField(primary_key=True)
    # An array of `stats.fall_review.OUTCOME`.
    outcomes = models.BinaryField()

    def __str__(self) -> str:
        return f"Reports in the week of {self.week}"


class Alert(models.Model):
    class Kind(models.TextChoices):
        DRIFT = "drift", "A device's images have changed"
        NEW_DEVICE = "new_device", "A new device is unlike the rest"
        AGREEMENT = "agreement", "Agreement with confirmed labels has fallen"
        REPORT_AGREEMENT = "report_agreement", "Agreement with radiology reports has fallen"
        PEER_SILENT = "peer_silent", "A DICOM node has stopped sending"
        DELIVERIES = "deliveries", "Deliveries are backing up"
        REFUSED = "refused", "Deliveries have been refused"
        QUEUE = "queue", "Images are waiting to be scored"
        PROCESS = "process", "A process is not running"
        DISK = "disk", "Disk space is low"
        MISFILED = "misfiled", "A result was sent to the wrong record"

    class Ending(models.TextChoices):
        ACCEPTED = "accepted", "Accepted as the new normal"
        MENDED = "mended", "Fixed"
        CLEARED = "cleared", "Over"

    kind = models.CharField(max_length=16, choices=Kind)
    # What the alert is about: a room, a DICOM node, a webhook or a process. It distinguishes alerts of one
    # kind.
    subject = models.CharField(max_length=ROOM_LENGTH, blank=True)
    device = models.CharField(max_length=FACT_LENGTH, blank=True)
    # Null if the alert is not about one room. Alerts from release 0.2.0 apply to every room with their
    # device.
    station = models.CharField(max_length=FACT_LENGTH, blank=True, null=True)  # noqa: DJ001
    message = models.TextField()
    since = models.DateField()
    cases = models.ManyToManyField("Case", related_name="alerts")
    # For a misfiled result: the upload whose header names the study to clean up.
    upload = models.ForeignKey("Upload", models.SET_NULL, null=True, related_name="alerts")
    # Primary keys of the first affected case on the day `since`, and of the site's newest case when the alert
    # ended.
    first_case = models.BigIntegerField(default=0)
    last_case = models.BigIntegerField(default=0)
    # For a fall in agreement with reports: the model version, the measure, its baseline and its last day.
    fall = models.JSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    emailed = models.BooleanField(default=False)
    ending = models.CharField(max_length=8, choices=Ending, blank=True)
    ended_at = models.DateTimeField(null=True)
    ended_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(fields=["kind", "subject"], condition=Q(ending=""), name="raised_once")
        ]

    def __str__(self) -> str:
        return f"Alert {self.pk}"

    @property
    def is_of_a_device(self) -> bool:
        return self.kind in (self.Kind.DRIFT, self.Kind.NEW_DEVICE)

    @property
    def can_be_accepted(self) -> bool:
        """Return whether it is about a change from a baseline, which an admin can accept or mark as fixed."""
        return self.is_of_a_device or self.kind == self.Kind.REPORT_AGREEMENT
