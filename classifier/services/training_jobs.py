"""Tunes the active version on the site's confirmed cases. The result is a candidate, and activates nothing."""

import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from classifier.labels import LABELS
from classifier.models import Action, Case, CaseQuerySet, ModelVersion, TrainedPatient, TrainingJob, User
from classifier.network.results import Score
from classifier.services import audit, backfill, comparison, nudges, queue, versions
from classifier.services.errors import Refusal
from classifier.services.worker_process import LoadedModel, NoModel
from classifier.training.sufficiency import shortfall

if TYPE_CHECKING:
    from classifier.services.worker_process import WorkerProcess

logger = logging.getLogger(__name__)

State = TrainingJob.State
MOST_FILMS = 5000
FEWEST_HELD_OUT = 10


class ClaimLost(Exception):
    pass


def training_cases() -> CaseQuerySet:
    return comparison.labelled().filter(held_out=False)


def what_is_missing() -> str:
    """Why training cannot start yet, or an empty string."""
    if missing := shortfall(list(training_cases().values_list("confirmed_label", flat=True)[:MOST_FILMS])):
        return missing
    held_out = list(comparison.labelled().filter(held_out=True).values_list("confirmed_label", flat=True))
    if len(held_out) < FEWEST_HELD_OUT or len(set(held_out)) < 2:
        return (
            f"A candidate is judged on the held-out fifth of patients, which needs {FEWEST_HELD_OUT} confirmed "
            f"cases of at least two classes. It has {len(held_out)}. Confirm cases of more patients."
        )
    return ""


def start(user: User) -> TrainingJob:
    if missing := what_is_missing():
        raise Refusal(missing)
    try:
        with transaction.atomic():
            job = TrainingJob.objects.create(user=user, parent=ModelVersion.objects.get(active=True))
            audit.record(user, Action.CHANGED_MODEL, detail="Started training from it", version=job.parent)
    except IntegrityError:
        raise Refusal("Training is already under way.") from None
    nudges.nudge(nudges.TRAINING)
    return job


def queued() -> QuerySet[TrainingJob]:
    return TrainingJob.objects.filter(status=State.QUEUED)


def recover() -> None:
    """A job whose worker died starts again."""
    lapsed = TrainingJob.objects.filter(status=State.RUNNING, lease_until__lte=Now())
    if lapsed.exists():
        spent = lapsed.filter(attempts__gte=queue.MOST_ATTEMPTS)
        spent.update(status=State.FAILED, reason="Its worker stopped three times.", **queue.UNCLAIMED)
        lapsed.update(status=State.QUEUED, stage="", progress=0, **queue.UNCLAIMED)


def run_next(process: "WorkerProcess") -> None:
    lease = {"claim": process.id, "lease_until": Now() + settings.LEASE, "attempts": F("attempts") + 1}
    if not queued().update(status=State.RUNNING, **lease):
        return
    claimed = TrainingJob.objects.filter(claim=process.id)
    try:
        _run(claimed, process)
    except ClaimLost:
        pass
    except queue.DATABASE_AWAY:
        queue.once_database_is_back(lambda: claimed.update(lease_until=Now(), claim=None))
    except Exception as error:
        logger.exception("Training failed")
        reason = str(error) if isinstance(error, Refusal | NoModel) else "CXRweb failed while training."
        queue.once_database_is_back(
            lambda: claimed.update(status=State.FAILED, reason=reason, **queue.UNCLAIMED)
        )


def _reporter(
    claimed: QuerySet[TrainingJob], stage: str, start: float, end: float
) -> Callable[[float], None]:
    next_report = 0.0

    def report(share: float) -> None:
        nonlocal next_report
        if time.monotonic() > next_report:
            next_report = time.monotonic() + 1
            if not claimed.update(stage=stage, progress=start + share * (end - start)):
                raise ClaimLost

    return report


def _scores(cases: Sequence[Case], model: LoadedModel, report: Callable[[float], None]) -> list[Score]:
    scores: list[Score] = []
    for start in range(0, len(cases), model.scorer.batch_size):
        report(start / len(cases))
        scores += backfill.scores_of(cases[start : start + model.scorer.batch_size], model)
    return scores


def _run(claimed: QuerySet[TrainingJob], process: "WorkerProcess") -> None:
    from classifier.training.adaptation import adapt  # the web process has no use for it

    job = claimed.get()
    if missing := what_is_missing():
        raise Refusal(missing)
    parent = process.model(job.parent_id)
    cases = list(training_cases().order_by("-pk")[:MOST_FILMS])
    held_out = list(comparison.labelled().filter(held_out=True).order_by("-pk")[:MOST_FILMS])
    scores = _scores(cases, parent, _reporter(claimed, "Reading the confirmed films", 0, 0.55))
    with tempfile.TemporaryDirectory() as folder:
        bundle = adapt(
            parent.scorer.bundle,
            features=np.stack([score.features for score in scores]),
            labels=np.array([LABELS.index(case.confirmed_label) for case in cases]),
            patients=np.array([case.patient_key for case in cases]),
            out=Path(folder),
            report=_reporter(claimed, "Tuning", 0.55, 0.7),
        )
        before = _scores(held_out, parent, _reporter(claimed, "Scoring the held-out patients", 0.7, 0.85))
        scorer = process.scorer_of(bundle)
        after = _scores(
            held_out, LoadedModel(0, scorer), _reporter(claimed, "Scoring the held-out patients", 0.85, 1)
        )
        # One transaction, so that a candidate never exists without its training list and its comparison.
        with transaction.atomic():
            candidate = versions.install(bundle, ModelVersion.Origin.TRAINED, job.user, job.parent)
            inherited = job.parent.trained_patients.values_list("patient_key", flat=True)
            keys = {*inherited, *(case.patient_key for case in cases)}
            trained = [TrainedPatient(version=candidate, patient_key=key) for key in keys]
            TrainedPatient.objects.bulk_create(trained, ignore_conflicts=True)
            backfill.keep(held_out, before, parent)
            backfill.keep(held_out, after, LoadedModel(candidate.pk, scorer))
            if not claimed.update(status=State.DONE, candidate=candidate, progress=1, **queue.UNCLAIMED):
                raise ClaimLost
