from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.choices import Label
from classifier.models.frozen import WrittenOnce

NOTE_LENGTH = 2000


class ReadingSession(models.Model):
    """A reviewer's run through the worklist. The model's answers are shown when it ends."""

    user = models.ForeignKey(User, models.PROTECT, related_name="reading_sessions")
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    # Whether the cases reserved for this session come from the Disagreements list.
    on_disagreements = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user"], condition=Q(ended_at=None), name="one_open_session")
        ]

    def __str__(self) -> str:
        return f"Reading session {self.pk}"


class Assignment(models.Model):
    """A temporary reservation of a case for one reviewer, so that it gets no more reads than it needs."""

    session = models.ForeignKey(ReadingSession, models.CASCADE, related_name="assignments")
    case = models.ForeignKey("Case", models.CASCADE, related_name="assignments")
    until = models.DateTimeField()
    skipped = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["session", "case"], name="assigned_once")]

    def __str__(self) -> str:
        return f"Assignment {self.pk}"


class ReadQuerySet(models.QuerySet[Any]):
    def current(self) -> Self:
        return self.filter(superseded_at=None)

    def of_disagreements(self) -> Self:
        """Return the routine reads that came from the Disagreements list, even if corrected since."""
        return self.filter(from_disagreements=True, undone=False)


class BaseRead(models.Model):
    """One answer for one case. A correction or an undo marks it superseded and changes nothing else."""

    class Kind(models.TextChoices):
        READ = "read"
        ADJUDICATION = "adjudication"

    kind = models.CharField(max_length=16, choices=Kind, default=Kind.READ)
    # Blank for a readable image in a validation that asks about each finding separately.
    label = models.CharField(max_length=16, choices=Label, blank=True)
    # A `Presence` for the code of each finding that the reader was asked about, and for no other.
    findings = models.JSONField(default=dict)
    note = models.TextField(blank=True, max_length=NOTE_LENGTH)
    blind = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now)
    superseded_at = models.DateTimeField(null=True)
    undone = models.BooleanField(default=False)

    class Meta:
        abstract = True


class Read(BaseRead):
    """A reviewer's answer in routine reading, as opposed to a validation."""

    case = models.ForeignKey("Case", models.CASCADE, related_name="reads")
    reviewer = models.ForeignKey(User, models.PROTECT, related_name="reads", db_index=False)
    session = models.ForeignKey(ReadingSession, models.SET_NULL, null=True, related_name="reads")
    # The case was chosen from the Disagreements list, so this read is not part of a random sample.
    from_disagreements = models.BooleanField(default=False, db_default=False)

    objects = ReadQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["case"], name="chosen_reads", condition=Q(from_disagreements=True))]
        constraints = [
            models.UniqueConstraint(
                fields=["case", "reviewer"],
                condition=Q(superseded_at=None),
                name="one_current_answer_a_reviewer",
            ),
            models.CheckConstraint(condition=Q(label__in=Label.values), name="known_answer"),
            models.CheckConstraint(
                condition=~Q(kind="adjudication", note=""), name="an_adjudication_has_a_reason"
            ),
        ]

    def __str__(self) -> str:
        return f"Read {self.pk}"


class Exposure(WrittenOnce):
    """Records when a user first saw a case's result, or uploaded the case and so could have seen it."""

    case = models.ForeignKey("Case", models.CASCADE, related_name="exposures")
    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "case"], name="exposed_once")]

    def __str__(self) -> str:
        return f"Exposure {self.pk}"


class FindingExposure(models.Model):
    """Records when a user last saw the metrics for one finding.

    The user is then treated as having seen every case on which that finding was confirmed at the time.
    """

    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    finding = models.ForeignKey("Finding", models.PROTECT, related_name="+", db_index=False)
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "finding"], name="one_exposure_a_finding")]

    def __str__(self) -> str:
        return f"Finding exposure {self.pk}"
