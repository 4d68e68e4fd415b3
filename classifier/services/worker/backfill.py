"""Backfills: passes over past cases that run only when no other work is waiting.

A backfill either scores the cases with another model version, or reads the header details that an earlier
release did not store.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from django.conf import settings
from django.db.models import F, Max, Q, QuerySet

from classifier.imaging.decoding import decode
from classifier.imaging.fingerprint import pixel_hash
from classifier.imaging.radiograph import Unreadable
from classifier.models import (
    Action,
    Backfill,
    Case,
    CaseQuerySet,
    JobStatus,
    ModelVersion,
    Prediction,
    Status,
    User,
)
from classifier.network.results import Score
from classifier.services.cases import copies, headers, owed_results
from classifier.services.shared import audit, files, jobs, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.worker import derived_files, shadows
from classifier.services.worker.predictions import insert, prediction_of

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel, WorkerProcess


def unscored_by(version_id: int) -> CaseQuerySet:
    """Return the cases that the active model has scored, and for which this version has no result."""
    scored = Case.objects.filter(status=Status.SCORED)
    if ModelVersion.objects.whose_kind(gives_classes=True).filter(pk=version_id).exists():
        return scored.exclude(predictions__version=version_id)
    return scored.exclude(scores__version=version_id)


def for_the_pool() -> QuerySet[Backfill]:
    """Return the backfills that the scoring pool runs. It loads only models that can be made active."""
    return Backfill.objects.filter(
        Q(version=None) | Q(version__in=ModelVersion.objects.whose_kind(can_be_active=True))
    )


def cases_in(job: Backfill) -> CaseQuerySet:
    """Return the cases that this backfill has not reached yet."""
    cases = Case.objects.filter(pk__gt=job.after, **({"pk__lte": job.last} if job.last else {}))
    return cases.filter(memberships__validation=job.validation_id) if job.validation_id else cases


def check_can_score(version: ModelVersion) -> None:
    """Raise `Refusal` if this version cannot score past cases at present."""
    shadows.check_runs_here(version)
    if not version.kind.can_be_active and shadows.pauses().filter(version=version).exists():
        raise Refusal(f"{version.label} is paused because it kept failing. Retry it on its page first.")


def _of_past_cases(version: ModelVersion) -> QuerySet[Backfill]:
    """Return the version's backfills that an admin started, without those of validations and monitoring.

    Monitoring's backfills are recognised by covering a single case.
    """
    return version.backfills.filter(validation=None).exclude(last=F("after") + 1)


def start(user: User, version: ModelVersion) -> None:
    """Queue backfills that score all past cases with this version.

    The cases are divided into key ranges, so that several workers can share the work. The last range has no
    upper limit.
    """
    with case_lock():
        check_can_score(version)
        _of_past_cases(version).delete()
        starts = range(0, (Case.objects.aggregate(last=Max("pk"))["last"] or 0) + 1, Backfill.RANGE)
        Backfill.objects.bulk_create(
            Backfill(version=version, after=at, last=None if at == starts[-1] else at + Backfill.RANGE)
            for at in starts
        )
        audit.record(user, Action.CHANGED_MODEL, detail="Started to score past cases", version=version)
    wakeups.wake(wakeups.SCORING)


@case_lock()
def stop(user: User, version: ModelVersion) -> None:
    _of_past_cases(version).delete()
    audit.record(user, Action.CHANGED_MODEL, detail="Stopped scoring past cases", version=version)


def under_way(version: ModelVersion) -> bool:
    return _of_past_cases(version).exclude(status=JobStatus.FAILED).exists()


def work_next(process: "WorkerProcess") -> bool:
    """Process one batch of the next backfill, and return False if there is no backfill to work on.

    New images therefore never wait for longer than one batch.
    """
    for job in jobs.claim(for_the_pool().order_by("pk"), process.id):
        in_range = cases_in(job)
        if job.version_id:
            model = process.model(job.version_id)
            cases = list((in_range & unscored_by(job.version_id)).order_by("pk")[: model.scorer.batch_size])
            scored = scores_of(cases, model)
            save_predictions([prediction_of(case, score, model) for case, score in scored], job.version_id)
        else:
            cases = list(in_range.filter(identified=False).order_by("pk")[:1])
            for case in cases:
                _identify(case)
        with case_lock():
            if cases:
                jobs.put_back(jobs.while_claimed(job), after=cases[-1].pk)
            else:
                jobs.while_claimed(job).delete()
        return True
    return False


def _identify(case: Case) -> None:
    """Read what an earlier release did not keep: the files' headers and, for release 0.1.0, a pixel hash."""
    found, pixels = headers.read_again(case), case.pixel_hash
    if case.has_picture and not pixels:
        with suppress(FileNotFoundError, Unreadable):
            pixels = pixel_hash(decode(files.read_original(case), settings.LIMITS).pixels)
    with case_lock():
        for row in Case.objects.filter(pk=case.pk, identified=False):
            headers.complete(row, found)
            if not (row.pixel_hash or row.is_waiting):
                row.pixel_hash = pixels
                row.conflicts_with = copies.rival_of(row)
                row.save()
            owed_results.review(copies.join_twins(row))


def scores_of(cases: Sequence[Case], model: "LoadedModel") -> list[tuple[Case, Score]]:
    """Score these cases, leaving out those whose files have been erased or lost."""
    films = {}
    for case in cases:
        with suppress(FileNotFoundError, Unreadable):
            # Skip the input check. These images passed it once, and versions must be compared on the same
            # images.
            films[case] = derived_files.film_of(case, released=True)
    return list(zip(films, cast(list[Score], model.scorer.score(list(films.values()))), strict=True))


@case_lock()
def save_predictions(predictions: Sequence[Prediction], version_id: int) -> None:
    """Store the predictions whose cases still exist and have none from this version."""
    unscored = unscored_by(version_id).filter(pk__in=[each.case_id for each in predictions])
    wanted = set(unscored.values_list("pk", flat=True))
    for prediction in predictions:
        prediction.version_id = version_id
    insert([each for each in predictions if each.case_id in wanted])
