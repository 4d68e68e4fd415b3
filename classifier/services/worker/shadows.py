"""Manages shadow mode, in which a model version scores new images without affecting their results.

This module switches shadow mode on and off, queues jobs, and pauses a version that keeps failing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, F, QuerySet

from classifier.models import Action, Backfill, Case, JobStatus, ModelVersion, Score, ShadowJob, User
from classifier.models.jobs import FailureStreak
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

MOST_REASONS_SHOWN = 5
JOBS_DROPPED_AT_ONCE = 2000


@dataclass(frozen=True)
class Queue:
    waiting: int
    failed: int
    failures: list[dict]
    """The most common failure reasons, each as a dict with `reason` and `count`."""
    paused_reason: str
    """The latest failure of a paused version, or an empty string if it is not paused."""


def queue_of(version: ModelVersion) -> Queue:
    failed = version.shadow_jobs.filter(status=JobStatus.FAILED)
    reasons = failed.values("reason").annotate(count=Count("pk")).order_by("-count", "reason")
    return Queue(
        waiting=waiting_for(version).count(),
        failed=failed.count(),
        failures=[dict(each) for each in reasons[:MOST_REASONS_SHOWN]],
        paused_reason=pauses().filter(version=version).values_list("reason", flat=True).first() or "",
    )


def waiting_for(version: ModelVersion) -> QuerySet[ShadowJob]:
    return version.shadow_jobs.filter(status__in=[JobStatus.QUEUED, JobStatus.RUNNING])


def pauses() -> QuerySet[FailureStreak]:
    return FailureStreak.objects.filter(length__gte=FailureStreak.PAUSED_AT)


def queue_for_all(cases: Sequence[Case]) -> None:
    """Queue a job for each shadow version on these newly scored cases. The caller must hold the case lock."""
    versions = ModelVersion.objects.filter(shadow=True).values_list("pk", flat=True)
    ShadowJob.objects.bulk_create(
        (ShadowJob(case_id=case.pk, version_id=pk) for pk in versions for case in cases),
        ignore_conflicts=True,
    )


def check_runs_here(version: ModelVersion) -> None:
    if not version.kind.scores_images:
        raise Refusal("This model's results arrive from outside CXRweb, so it cannot score images here.")


def switch(user: User | None, version: ModelVersion, on: bool) -> None:
    """Switch shadow mode on or off. Switching it off deletes the waiting jobs and keeps the results."""
    check_runs_here(version)
    if _set_shadow(user, version, on) and not on:
        # A bulk import can leave a long queue. It is deleted in chunks, so that the active model can take the
        # case lock in between.
        while _drop_some_jobs(version) == JOBS_DROPPED_AT_ONCE:
            pass


@case_lock()
def _drop_some_jobs(version: ModelVersion) -> int:
    waiting = waiting_for(version).filter(version__shadow=False).values("pk")
    return ShadowJob.objects.filter(pk__in=waiting[:JOBS_DROPPED_AT_ONCE]).delete()[0]


@case_lock()
def _set_shadow(user: User | None, version: ModelVersion, on: bool) -> bool:
    """Set the version's `shadow` flag, and return whether it changed."""
    changed = ModelVersion.objects.filter(pk=version.pk, shadow=not on, active=False).update(shadow=on)
    version.refresh_from_db(fields=["shadow", "active"])
    if on and version.active:
        raise Refusal(f"{version.label} is the active model, so it already scores every new image.")
    if not changed:
        return False
    if on:
        _resume(version)
    detail = f"Switched shadow mode {'on' if on else 'off'}"
    audit.record(user, Action.CHANGED_MODEL, detail=detail, version=version)
    return True


@case_lock()
def retry(user: User, version: ModelVersion) -> None:
    """Resume a paused version, and queue the images that it failed on again."""
    check_runs_here(version)
    failed = version.shadow_jobs.filter(status=JobStatus.FAILED)
    Score.objects.filter(case__in=failed.values("case"), version=version, answer=Score.Answer.FAILED).delete()
    count = failed.update(status=JobStatus.QUEUED, reason="", attempts=0, not_before=None)
    if _resume(version) or count:
        audit.record(user, Action.CHANGED_MODEL, detail="Retried its failures", version=version)


def _resume(version: ModelVersion) -> bool:
    """Clear the version's failure streak, and return whether it had one."""
    passes_of(version).filter(status=JobStatus.FAILED).update(status=JobStatus.QUEUED, reason="")
    return bool(FailureStreak.objects.filter(version=version).delete()[0])


def passes_of(version: ModelVersion) -> QuerySet[Backfill]:
    """Return the version's backfills that run in its own child process, and not in the scoring pool."""
    return version.backfills.none() if version.kind.can_be_active else version.backfills.all()


def note_success(version: ModelVersion) -> None:
    """Reset the version's failure streak, unless it has been paused. The caller must hold the case lock."""
    FailureStreak.objects.filter(version=version, length__lt=FailureStreak.PAUSED_AT).delete()


@case_lock()
def note_failure(version: ModelVersion, reason: str) -> None:
    FailureStreak.objects.get_or_create(version=version)
    FailureStreak.objects.filter(version=version).update(length=F("length") + 1, reason=reason)
    if pauses().filter(version=version).exists():
        # Fail the backfills too, because a validation cannot be frozen while a backfill of its cohort is
        # waiting.
        passes_of(version).update(status=JobStatus.FAILED, reason=reason)
        audit.record(None, Action.CHANGED_MODEL, detail="Paused after repeated failures", version=version)
