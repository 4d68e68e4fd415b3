from django.db import models
from django.utils import timezone


class JobStatus(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Job(models.Model):
    """A unit of background work that one worker at a time claims with a lease.

    See services/shared/jobs.py.
    """

    status = models.CharField(max_length=8, choices=JobStatus, default=JobStatus.QUEUED)
    reason = models.TextField(blank=True)
    not_before = models.DateTimeField(null=True)
    attempts = models.SmallIntegerField(default=0)
    claim = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def is_waiting(self) -> bool:
        return self.status in (JobStatus.QUEUED, JobStatus.RUNNING)


class Backfill(Job):
    """A job that processes the past cases in a range of primary keys. It is deleted when it is done."""

    RANGE = 500

    # The version to score the cases with. If it is null, the job reads patient details from their original
    # files.
    version = models.ForeignKey("ModelVersion", models.CASCADE, null=True, related_name="backfills")
    # If this is set, only the cases in this validation are processed.
    validation = models.ForeignKey("Validation", models.CASCADE, null=True, related_name="backfills")
    after = models.BigIntegerField()
    last = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return f"Backfill {self.pk}"


class CachedPicture(Job):
    """A cached image for the viewer, which a worker creates on request and the sweep may evict."""

    case = models.OneToOneField("Case", models.CASCADE, related_name="cached_picture")
    size = models.BigIntegerField(default=0)
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["status", "used_at"], name="pictures_in_order")]

    def __str__(self) -> str:
        return f"Cached picture {self.pk}"


class ShadowJob(Job):
    """A job to score one case with a shadow version. It is deleted on success and kept on failure."""

    case = models.ForeignKey("Case", models.CASCADE, related_name="shadow_jobs", db_index=False)
    version = models.ForeignKey("ModelVersion", models.CASCADE, related_name="shadow_jobs")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["case", "version"], name="one_shadow_job_a_version")]
        indexes = [models.Index(fields=["status", "version", "id"], name="shadow_jobs_in_order")]

    def __str__(self) -> str:
        return f"Shadow job {self.pk}"


class FailureStreak(models.Model):
    """How many times in a row a shadow version has failed. A success or a retry deletes the row."""

    PAUSED_AT = 5

    version = models.OneToOneField(
        "ModelVersion", models.CASCADE, primary_key=True, related_name="failure_streak"
    )
    length = models.PositiveIntegerField(default=0)
    # The reason for the latest failure.
    reason = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Failure streak {self.pk}"
