"""Scores past cases with another version, for comparison. The cases go on showing their own results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from django.db import transaction

from classifier.models import Action, Case, CaseQuerySet, ModelVersion, Prediction, Status, User
from classifier.network.results import Score
from classifier.services.shared import audit, files, wakeups
from classifier.services.worker.scoring import prediction_of

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel, WorkerProcess


def unscored_by(version_id: int) -> CaseQuerySet:
    return Case.objects.filter(status=Status.SCORED).exclude(predictions__version=version_id)


def start(user: User, version: ModelVersion) -> None:
    ModelVersion.objects.filter(pk=version.pk).update(backfill_cursor=0)
    audit.record(user, Action.CHANGED_MODEL, detail="Started to score past cases", version=version)
    wakeups.wake(wakeups.SCORING)


def stop(user: User, version: ModelVersion) -> None:
    ModelVersion.objects.filter(pk=version.pk).update(backfill_cursor=None)
    audit.record(user, Action.CHANGED_MODEL, detail="Stopped scoring past cases", version=version)


def under_way() -> bool:
    return ModelVersion.objects.exclude(backfill_cursor=None).exists()


def score_next(process: "WorkerProcess") -> bool:
    """Scores one engine batch, so that live work never waits longer than that. False if nothing is left."""
    job = ModelVersion.objects.exclude(backfill_cursor=None).values_list("pk", "backfill_cursor").last()
    if not job:
        return False
    version_id, cursor = job
    model = process.model(version_id)
    unmoved = ModelVersion.objects.filter(pk=version_id, backfill_cursor=cursor)
    remaining = unscored_by(version_id).order_by("pk")
    cases = list(remaining.filter(pk__gt=cursor)[: model.scorer.batch_size])
    if not cases:
        # One more pass picks up what a dying worker dropped.
        unmoved.update(backfill_cursor=0 if cursor and _any_readable(remaining) else None)
    elif unmoved.update(backfill_cursor=cases[-1].pk):
        cases = [case for case in cases if files.exists(case.small_key)]
        scored = zip(cases, scores_of(cases, model), strict=True)
        save_predictions([prediction_of(case, score, model) for case, score in scored], version_id)
    return True


def _any_readable(cases: CaseQuerySet) -> bool:
    return any(files.exists(case.small_key) for case in cases.iterator())


def scores_of(cases: Sequence[Case], model: "LoadedModel") -> list[Score]:
    # They passed the gate once, and versions can only be compared on the same films.
    scores = model.scorer.score([files.small_picture(case) for case in cases], released=[True] * len(cases))
    return cast(list[Score], scores)


@transaction.atomic
def save_predictions(predictions: Sequence[Prediction], version_id: int) -> None:
    """Stores those whose cases still exist and have none from this version."""
    cases = Case.objects.filter(pk__in=[each.case_id for each in predictions])
    locked = list(cases.select_for_update().values_list("pk", flat=True))
    wanted = set(unscored_by(version_id).filter(pk__in=locked).values_list("pk", flat=True))
    for prediction in predictions:
        prediction.version_id = version_id
    Prediction.objects.bulk_create(each for each in predictions if each.case_id in wanted)
