"""Creates a case's image for the viewer, and recreates its downscaled image if that has been lost."""

import logging
from contextlib import suppress
from uuid import UUID

from django.conf import settings

from classifier.imaging import picture, rendering
from classifier.imaging.decoding import decode
from classifier.imaging.radiograph import Radiograph, Unreadable
from classifier.imaging.scoring_input import ScoringInput
from classifier.models import CachedPicture, Case, JobStatus
from classifier.services.cases import pictures
from classifier.services.shared import files, jobs
from classifier.services.shared.locks import case_lock

logger = logging.getLogger(__name__)


def _decoded(case: Case) -> Radiograph:
    return decode(files.read_original(case), settings.LIMITS)


def film_of(case: Case, released: bool) -> ScoringInput:
    """Return the case's input for scoring, from its downscaled image, its viewer image or its original.

    Raise `FileNotFoundError` if all three are missing or damaged.
    """
    if case.frame is not None:
        with suppress(FileNotFoundError):
            return ScoringInput(files.small_picture(case), released=released, frame=tuple(case.frame))
    film = ScoringInput.of(pictures.stored(case) or _decoded(case), released)
    if not _has_small(case):
        _store_small(case, film)
    return film


def _has_small(case: Case) -> bool:
    with suppress(FileNotFoundError):
        return files.small_picture(case) is not None
    return False


def _store_small(case: Case, film: ScoringInput) -> None:
    files.write(case.small_key, rendering.to_png(film.small))
    with case_lock():
        if not Case.objects.filter(pk=case.pk).update(frame=film.frame):
            files.discard([case.small_key])


def make_next(worker: UUID) -> bool:
    """Create the next viewer image that has been requested. Return False if there is no request."""
    for job in jobs.claim(CachedPicture.objects.select_related("case").order_by("used_at"), worker):
        case = job.case
        try:
            size, radiograph = job.size, pictures.stored(case)
            is_kept_for_good = case.original_removed or (radiograph and not size)
            if not radiograph:
                radiograph = _decoded(case)
                files.write(case.picture_key, packed := picture.pack(radiograph))
                size = len(packed)
            if not _has_small(case):
                _store_small(case, ScoringInput.of(radiograph))
        except (FileNotFoundError, Unreadable) as error:
            logger.error("A case's picture cannot be made", extra={"case": case.uuid})
            jobs.finish(job, JobStatus.FAILED, str(error) if isinstance(error, Unreadable) else files.LOST)
            return True
        with jobs.finishing(job) as row:
            if row and is_kept_for_good:
                row.delete()
            elif row:
                row.status, row.size = JobStatus.DONE, size
                row.save()
            elif not Case.objects.filter(pk=case.pk).exists():
                files.discard([case.picture_key])
        return True
    return False
