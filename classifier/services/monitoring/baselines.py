"""Ensures that the images compared by drift detection were all scored with the same model weights.

A case keeps its first result, and results from different weights cannot be compared. After a change of model,
these images are therefore rescored in the background. Drift detection for the room is paused until that has
finished.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from django.db.models import F, Q

from classifier.models import Backfill, CaseQuerySet, JobStatus, ModelVersion, Prediction, Rescoring, Status
from classifier.network.head import Calibration, softmax
from classifier.services.monitoring.rooms import Room
from classifier.services.shared.locks import case_lock

FACTS = ("pk", "patient_key", "date", "site", "status", "view", "age", "width", "height", "result__version")
RESULTS = (
    *("case", "version", "label", "uncertain", "p_normal", "p_pneumonia", "p_covid19"),
    *("summary__filters", "summary__strangeness"),
)


@dataclass
class Image:
    """The details of a case that drift detection uses. A held case has no result."""

    pk: int
    patient_key: int
    date: date
    site: str
    status: str
    view: str
    age: int | None
    width: int | None
    height: int | None
    first_version: int | None
    label: str | None = None
    uncertain: bool | None = None
    filters: bytes | None = None
    strangeness: float | None = None

    @property
    def lacks_result(self) -> bool:
        return self.status == Status.SCORED and not self.label


class Weights:
    """The group of model versions that share the active version's weights and differ only in threshold."""

    def __init__(self, active: ModelVersion) -> None:
        self.active, base = active, active.base
        thresholds = Q(parent=base, origin=ModelVersion.Origin.OPERATING_POINT)
        settings = ModelVersion.objects.filter(Q(pk=base.pk) | thresholds)
        self.versions = {
            pk: Calibration(**stated) for pk, stated in settings.values_list("pk", "manifest__calibration")
        }
        self._base = self.versions[base.pk]

    def images(self, cases: CaseQuerySet, most: int, latest: bool = False) -> list[Image]:
        """Return the first `most` cases, or the last if `latest`, ordered by study date and then arrival."""
        rows = cases.order_by(*(("-date", "-pk") if latest else ("date", "pk"))).values_list(*FACTS)
        images = {row[0]: Image(*row) for row in rows[:most]}
        results = Prediction.objects.filter(case__in=list(images)).values_list(*RESULTS, named=True)
        for result in results:
            if result.version in self.versions and not (image := images[result.case]).filters:
                image.filters, image.strangeness = result.summary__filters, result.summary__strangeness
                image.label, image.uncertain = self._without_threshold(result)
        return list(images.values())[:: -1 if latest else 1]

    def _without_threshold(self, result: Any) -> tuple[str, bool]:
        """Return the label and uncertainty that the model would give without this site's threshold.

        This keeps a change of threshold from being detected as drift.
        """
        used = self.versions[result.version]
        if used == self._base:
            return result.label, result.uncertain
        logits = np.log(np.maximum([result.p_normal, result.p_pneumonia, result.p_covid19], 1e-300))
        probabilities = softmax(logits - used.bias + self._base.bias).tolist()
        return self._base.label(probabilities), bool(self._base.doubt(probabilities))


def must_wait(room: Room, weights: Weights, images: Sequence[Image]) -> bool:
    """Return whether drift detection must wait for these images to be rescored.

    The rescoring is queued once per room and model version.
    """
    if not (missing := sorted({image.pk for image in images if image.lacks_result})):
        return False
    with case_lock():
        rescoring, is_new = Rescoring.objects.get_or_create(version=weights.active, **room._asdict())
        if is_new:
            Backfill.objects.bulk_create(
                Backfill(version=weights.active, after=pk - 1, last=pk) for pk in missing
            )
    return not rescoring.done


def paused_rooms() -> list[Room]:
    waiting = Rescoring.objects.filter(done=False, version__active=True).order_by("device", "station")
    return [Room(each.device, each.station) for each in waiting]


def finish_rescoring() -> list[Room]:
    """Resume detection in the rooms whose baselines have been rescored, and return those rooms."""
    if (inactive := Rescoring.objects.filter(version__active=False)).exists():
        inactive.delete()
    waiting = list(Rescoring.objects.filter(done=False))
    jobs = Backfill.objects.filter(version__active=True, last=F("after") + 1).exclude(status=JobStatus.FAILED)
    if not waiting or jobs.exists():
        return []
    Rescoring.objects.filter(pk__in=[each.pk for each in waiting]).update(done=True)
    return [Room(each.device, each.station) for each in waiting]
