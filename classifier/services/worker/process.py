"""One process in a worker's pool: its identity, and the models that it has loaded and warmed up."""

import json
import logging
import os
import time
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from django.conf import settings
from django.db.models.functions import Now

from classifier.models import ModelVersion, Worker
from classifier.network.bundle import Bundle
from classifier.network.imagenet import WeightsUnavailable, ensure_imagenet
from classifier.network.packages import BadModel
from classifier.services.versions import registry

if TYPE_CHECKING:
    from classifier.network.engines import Device, EngineName
    from classifier.network.scoring import Scorer

logger = logging.getLogger(__name__)

OPTIONS_VARIABLE = "_CXRWEB_WORKER_OPTIONS"


class NoModel(Exception):
    """The model cannot be loaded at present. Cases stay queued, and pages show the reason."""


@dataclass(frozen=True)
class WorkerOptions:
    node: str
    device: "Device" = "cpu"
    engine: "EngineName | None" = None
    threads: int | None = None
    scores: bool = True

    @property
    def pool_locks(self) -> list[Path]:
        return [
            settings.DATA_DIR / f"pool-{self.node.rpartition('/')[2]}-{pipe}.lock" for pipe in ("in", "out")
        ]

    def hand_to_pool(self) -> None:
        """Put these options in an environment variable, since spawned pool processes inherit nothing else."""
        os.environ[OPTIONS_VARIABLE] = json.dumps(asdict(self))

    @classmethod
    def inherited(cls) -> "WorkerOptions":
        return cls(**json.loads(os.environ[OPTIONS_VARIABLE]))


@dataclass(frozen=True, eq=False)
class LoadedModel:
    version_id: int
    scorer: "Scorer"


class WorkerProcess:
    def __init__(self, options: WorkerOptions) -> None:
        self.id = uuid4()
        self.options = options
        # The cache holds two models: the active version, and one that is scoring past cases.
        self.model = lru_cache(maxsize=2)(self._load)
        self._reported: dict[str, str] = {}
        self._next_try = 0.0
        self.stopping = False

    def active_model(self) -> LoadedModel:
        if time.monotonic() < self._next_try:
            raise NoModel
        try:
            model = self.model(ModelVersion.objects.values_list("pk", flat=True).get(active=True))
        except NoModel as error:
            self._next_try = time.monotonic() + settings.SCORING_TURN.total_seconds()
            self.report(problem=str(error))
            raise
        self.report(engine=model.scorer.engine, model=model.scorer.bundle.version, problem="")
        return model

    def report(self, **state: str) -> None:
        if state != self._reported:
            self.check_in(**state)
            self._reported = state

    def check_in_if_missing(self) -> None:
        """Recreate this process's `Worker` row if it went stale or was deleted while the machine slept."""
        if not Worker.objects.alive().filter(pk=self.id).exists():
            self.check_in()

    def check_in(self, **state: str) -> None:
        identity = {"node": self.options.node, "pid": os.getpid(), "scores": self.options.scores}
        Worker.objects.update_or_create(
            id=self.id, defaults={**identity, "seen_at": Now(), **(state or self._reported)}
        )

    def scorer_of(self, bundle: Bundle) -> "Scorer":
        # Imported here so that the web process never loads an inference runtime.
        from classifier.network.engines import NoEngine
        from classifier.network.scoring import Scorer

        try:
            imagenet = ensure_imagenet(settings.IMAGENET_CACHE_DIR, settings.IMAGENET_SOURCE_DIR)
            scorer = Scorer.load(
                bundle, imagenet, self.options.device, self.options.engine, self.options.threads
            )
        except (WeightsUnavailable, NoEngine) as error:
            logger.error("The model cannot be loaded: %s", error)
            raise NoModel(str(error)) from error
        # Each runtime has its own errors. No image has been read yet, so the message cannot contain patient
        # data.
        except Exception as error:
            logger.exception("The engine cannot be loaded")
            raise NoModel(f"The engine cannot be loaded: {type(error).__name__}: {error}"[:500]) from error
        logger.info("Model loaded", extra={"model": bundle.version, "engine": scorer.engine})
        return scorer

    def _load(self, version_id: int) -> LoadedModel:
        try:
            bundle = registry.local_bundle(ModelVersion.objects.get(pk=version_id))
        except (OSError, BadModel) as error:
            logger.exception("The model cannot be fetched")
            raise NoModel(registry.FILES_LOST) from error
        return LoadedModel(version_id, self.scorer_of(bundle))
