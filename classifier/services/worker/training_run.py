"""Runs a training job in a worker. The job creates a candidate version and never activates it."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from classifier.labels import NORMAL, PNEUMONIA, PRESENT, TRAINING_LABELS
from classifier.models import Case, JobStatus, ModelVersion, Prediction, TrainingJob
from classifier.network.results import Score
from classifier.services.shared import files, jobs
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.versions import operating_points, registry
from classifier.services.worker import backfill, training_cases, training_jobs
from classifier.services.worker.predictions import prediction_of
from classifier.services.worker.process import LoadedModel, NoModel, WorkerProcess

logger = logging.getLogger(__name__)

COMPARING = "Scoring the held-out patients"
NO_THRESHOLD = (
    "The candidate has no threshold, because there are too few confirmed cases to recalculate the "
    "active version's threshold for it. Confirm more cases, and then set an operating point on its "
    "page."
)
ShowProgress = Callable[[float], None]


class Interrupted(Exception):
    """The worker is stopping, it has lost its claim on the job, or one of the job's cases has been erased."""


def run_next(process: WorkerProcess) -> None:
    for job in jobs.claim(TrainingJob.objects.all(), process.id):
        run = Run(process, job)
        try:
            run.train()
        except (Interrupted, *jobs.DATABASE_AWAY):
            jobs.once_database_is_back(run.start_again)
        except (Refusal, NoModel) as error:
            run.fail(str(error))
        except Exception:
            logger.exception("Training failed")
            run.fail("An internal error occurred in CXRweb. The details are in the worker's log.")


class Run:
    def __init__(self, process: WorkerProcess, job: TrainingJob) -> None:
        self.process, self.job = process, job
        self.claimed = jobs.while_claimed(job)
        self._next_report = 0.0

    def start_again(self) -> None:
        jobs.put_back(self.claimed, stage="", progress=0)

    def fail(self, reason: str) -> None:
        jobs.once_database_is_back(lambda: jobs.finish(self.job, JobStatus.FAILED, reason))

    def stage(self, name: str, start: float, end: float) -> ShowProgress:
        def report(share: float) -> None:
            if self.process.stopping:
                raise Interrupted
            if time.monotonic() > self._next_report:
                self._next_report = time.monotonic() + 1
                self._update(stage=name, progress=start + share * (end - start))

        return report

    def train(self) -> None:
        # Imported here so that the web process never loads an inference runtime.
        from classifier.training.adaptation import SiteFilms, adapt

        job = self.job
        if missing := training_jobs.readiness().missing(job.use_reports):
            raise Refusal(missing)
        weights = job.parent.base
        parent = self.process.model(weights.pk)
        labels, held_out = _labels(job.use_reports), list(training_cases.held_out())
        cases = list(labels)
        scores = _scores(cases, parent, self.stage("Reading the training images", 0, 0.6))
        films = SiteFilms(
            features=(score.features for score in scores),
            labels=np.array([TRAINING_LABELS.index(label) for label in labels.values()]),
            patients=np.array([case.patient_key for case in cases]),
            fingerprints=[case.fingerprint for case in cases],
            reported=np.array([not case.confirmed_label for case in cases]),
        )
        with tempfile.TemporaryDirectory() as folder:
            bundle = adapt(parent.scorer.bundle, films, Path(folder), self.stage("Tuning", 0.6, 0.7))
            unnamed = LoadedModel(0, self.process.scorer_of(bundle))
            before = _predictions(held_out, parent, self.stage(COMPARING, 0.7, 0.85))
            after = _predictions(held_out, unnamed, self.stage(COMPARING, 0.85, 1))
            # One transaction, so that a candidate never exists without its comparison.
            with case_lock():
                _check_still_here(cases)
                candidate = registry.install(bundle, ModelVersion.Origin.TRAINED, job.user, weights)
                backfill.save_predictions(before, weights.pk)
                backfill.save_predictions(after, candidate.pk)
                self._update(stage=COMPARING)
        candidate, reason = self._with_threshold(candidate)
        self._update(status=JobStatus.DONE, candidate=candidate, reason=reason, **jobs.UNCLAIMED)

    def _with_threshold(self, trained: ModelVersion) -> tuple[ModelVersion, str]:
        """Give the trained version an operating point like its parent's, if the parent has one.

        Return the resulting version and an empty string. If there are too few cases, return the trained
        version unchanged and the reason.
        """
        parent = self.job.parent
        if "operating_point" not in parent.manifest:
            return trained, ""
        operating_points.derive_results(parent)
        try:
            return operating_points.solve_again(self.job.user, parent, trained), ""
        # The message contains label counts, which an admin who is reading blind must not see.
        except Refusal:
            return trained, NO_THRESHOLD

    def _update(self, **fields: Any) -> None:
        if not self.claimed.update(**fields):
            raise Interrupted


def _labels(use_reports: bool) -> dict[Case, str]:
    """Return the training cases with their labels. From a report, `PNEUMONIA` includes COVID-19."""
    labels = {case: case.confirmed_label for case in training_cases.confirmed()}
    for case in training_cases.reported() if use_reports else ():
        labels.setdefault(case, PNEUMONIA if case.answer == PRESENT else NORMAL)
    return labels


def _scores(cases: Sequence[Case], model: LoadedModel, report: ShowProgress) -> Iterator[Score]:
    for start in range(0, len(cases), model.scorer.batch_size):
        report(start / len(cases))
        some = cases[start : start + model.scorer.batch_size]
        scored = dict(backfill.scores_of(some, model))
        if lost := [case for case in some if case not in scored]:
            _check_still_here(lost)
            raise Refusal(f"Case {lost[0]}: {files.LOST}")
        yield from scored.values()


def _check_still_here(cases: Sequence[Case]) -> None:
    """Raise `Interrupted` if any of these cases has been erased.

    A model must not be trained on an erased patient, so the job then starts again without them.
    """
    if Case.objects.filter(pk__in=[case.pk for case in cases]).count() < len(cases):
        raise Interrupted


def _predictions(cases: Sequence[Case], model: LoadedModel, report: ShowProgress) -> list[Prediction]:
    scores = _scores(cases, model, report)
    return [prediction_of(case, score, model) for case, score in zip(cases, scores, strict=True)]
