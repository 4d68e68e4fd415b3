"""Runs one version's shadow jobs and stores their outcomes.

The model runs in a child process, which never holds a lock.
"""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from uuid import uuid4

from django.conf import settings
from django.db.models import Exists, F, OuterRef, QuerySet

from classifier.imaging.radiograph import Unreadable
from classifier.models import Backfill, Case, JobStatus, ModelVersion, Score, ShadowJob, Status
from classifier.network.imagenet import WeightsUnavailable, ensure_imagenet
from classifier.network.isolation import IsolatedModel, ModelDied, ModelFailed
from classifier.network.packages import BadModel
from classifier.network.results import Classified, Outcome
from classifier.services.shared import files, jobs
from classifier.services.shared.locks import case_lock
from classifier.services.versions import admission, registry
from classifier.services.worker import backfill, shadows
from classifier.services.worker.outcomes import OUR_FAULT
from classifier.services.worker.predictions import new_prediction

logger = logging.getLogger(__name__)

# At most this many past cases are queued at once, so a new image never waits behind more than that.
PAST_CASES_AT_ONCE = 10
LONGEST_DETAIL = 200


def versions_with_work() -> QuerySet[ModelVersion]:
    """Return the versions that have shadow work to do, or none while the active model has cases waiting."""
    versions = ModelVersion.objects.exclude(pk__in=shadows.pauses().values("version")).defer("manifest")
    if jobs.due(Case.objects.all()).exists():
        return versions.none()
    own_passes = Backfill.objects.filter(version__in=ModelVersion.objects.whose_kind(can_be_active=False))
    has_jobs = Exists(jobs.due(ShadowJob.objects.filter(version=OuterRef("pk"))))
    return versions.filter(has_jobs | Exists(jobs.due(own_passes.filter(version=OuterRef("pk")))))


class ShadowScorer:
    """Scores images with one version. Only `interrupt` may be called from another thread."""

    def __init__(self, version: ModelVersion) -> None:
        self.id = uuid4()
        self.version = version
        self._model: IsolatedModel | None = None
        self._interrupted = False

    def score_next(self) -> bool:
        """Run the version's next job or queue more past cases.

        Return False if there is nothing to do at present.
        """
        if self._interrupted or not versions_with_work().filter(pk=self.version.pk).exists():
            return False
        with case_lock():
            claimed = jobs.claim(self.version.shadow_jobs.select_related("case").order_by("pk"), self.id)
            if not claimed:
                return self._queue_past_cases()
            if not self._is_wanted(job := claimed[0]):
                job.delete()
                return True
        try:
            self._work_on(job)
        except (OSError, WeightsUnavailable):
            logger.exception("A shadow job met an outage, and will wait", extra={"case": job.case.uuid})
            self.put_back(for_a_while=True)
            return False
        except jobs.DATABASE_AWAY:
            raise
        except Exception:
            logger.exception("A shadow job failed", extra={"case": job.case.uuid})
            self._finish(job, {}, OUR_FAULT)
        return True

    def put_back(self, for_a_while: bool = False) -> None:
        """Requeue the current job, if there is one, without counting the attempt."""
        claimed = self.version.shadow_jobs.filter(status=JobStatus.RUNNING, claim=self.id)
        if claimed.exists():
            jobs.put_back(claimed, settings.SCORING_TURN if for_a_while else None)

    def interrupt(self) -> None:
        self._interrupted = True
        if model := self._model:
            model.kill()

    def close(self) -> None:
        if self._model:
            self._model.close()
            self._model = None

    def _is_wanted(self, job: ShadowJob) -> bool:
        """Return whether the job's case is still scored (not held) and lacks a result from this version."""
        theirs = Case.objects.filter(pk=job.case_id, status=Status.SCORED)
        if self.version.gives_classes:
            return theirs.exclude(predictions__version=self.version).exists()
        scored = Score.objects.filter(case=job.case_id, version=self.version)
        return theirs.exists() and scored.count() < len(self.version.findings)

    def _queue_past_cases(self) -> bool:
        """Create shadow jobs for the next few cases of a backfill, once the earlier jobs are done.

        Return whether the backfill advanced. The caller must hold the case lock.
        """
        # A validation's cohort goes first, since a backfill of all cases can take days.
        validations_first = F("validation").asc(nulls_last=True)
        job = jobs.due(shadows.passes_of(self.version)).order_by(validations_first, "pk").first()
        if not job or shadows.waiting_for(self.version).exists():
            return False
        left = backfill.cases_in(job) & backfill.unscored_by(self.version.pk)
        left = left.exclude(shadow_jobs__version=self.version).order_by("pk")
        if cases := list(left.values_list("pk", flat=True)[:PAST_CASES_AT_ONCE]):
            ShadowJob.objects.bulk_create(ShadowJob(case_id=pk, version=self.version) for pk in cases)
            # The backfill's position stays before these cases, so that it finds them again if their jobs are
            # deleted.
            job.after = cases[0] - 1
            job.save(update_fields=["after"])
        else:
            job.delete()
        return True

    def _work_on(self, job: ShadowJob) -> None:
        try:
            model = self._loaded()
        except ModelFailed as error:
            # The image did not cause the failure, so its job waits until the model can be loaded.
            self.put_back()
            if not self._interrupted:
                logger.error("A shadow model cannot be loaded: %s", error, extra={"model": self.version.name})
                shadows.note_failure(self.version, str(error))
            return
        try:
            self._finish(job, _score(model, job.case))
        except FileNotFoundError:
            jobs.finish(job, JobStatus.FAILED, files.LOST)
        except Unreadable as error:
            jobs.finish(job, JobStatus.FAILED, str(error))
        except ModelFailed as error:
            if self._interrupted:
                self.put_back()
            elif isinstance(error, ModelDied) and job.attempts == 1:
                jobs.abandon(jobs.while_claimed(job))  # The job is tried once more, in a new process.
            else:
                self._finish(job, {}, str(error))

    def _loaded(self) -> IsolatedModel:
        if self._model and self._model.is_alive:
            return self._model
        self.close()
        kind, imagenet = self.version.kind, None
        if kind.needs_imagenet:
            imagenet = ensure_imagenet(settings.IMAGENET_CACHE_DIR, settings.IMAGENET_SOURCE_DIR)
        try:
            folder = registry.local_folder(self.version)
        except (FileNotFoundError, BadModel) as error:
            raise ModelFailed(registry.FILES_LOST) from error
        self._model = model = IsolatedModel(admission.allowance())
        try:
            model.load(partial(kind.load, folder, imagenet))
        except BaseException:
            self.close()
            raise
        return model

    def _finish(self, job: ShadowJob, outcome: Outcome, failure: str = "") -> None:
        """Store the result, or the failure, unless the case has been erased or the job withdrawn."""
        version = self.version
        with jobs.finishing(job) as row:
            if not row:
                return
            if not self._is_wanted(row):
                row.delete()
                return
            if isinstance(outcome, Classified):
                backfill.save_predictions([new_prediction(row.case, outcome, version.pk)], version.pk)
                has_result = True
            else:
                scores = [] if version.gives_classes else _scores_of(row, outcome, failure)
                Score.objects.bulk_create(scores, ignore_conflicts=True)
                failure = failure or next((each.detail for each in scores if each.detail), "")
                has_result = any(each.value is not None for each in scores)
            if has_result:
                shadows.note_success(version)
            else:
                shadows.note_failure(version, failure)
            if failure:
                row.status, row.reason = JobStatus.FAILED, failure
                row.save()
            else:
                row.delete()
        logger.info("Shadow job finished", extra={"case": job.case.uuid, "model": version.name})


def _score(model: IsolatedModel, case: Case) -> Outcome:
    """Score the full-size image: the original, or the viewer image if the original is removed or lost."""
    if not case.original_removed:
        with suppress(FileNotFoundError):
            return model.score(files.read_original(case), settings.LIMITS)
    return model.score(files.read(case.picture_key), settings.LIMITS, is_stored_picture=True)


def _scores_of(job: ShadowJob, values: Mapping[str, float], failure: str) -> list[Score]:
    scores = []
    for code, threshold in job.version.thresholds.items():
        score, value = Score(case_id=job.case_id, version=job.version, finding_id=code), values.get(code)
        if value is not None and 0 <= value <= 1:
            score.value, score.positive = float(value), bool(value >= threshold)
        else:
            fault = "is not a number" if value is None or math.isnan(value) else "is not between 0 and 1"
            reason = failure or f"The model's score for {code} {fault}."
            score.answer, score.detail = Score.Answer.FAILED, reason[:LONGEST_DETAIL]
        scores.append(score)
    return scores
