"""Makes a decoded case's picture for the viewer, and its small picture again if that is lost."""

import logging
from contextlib import suppress
from uuid import UUID

from django.conf import settings

from classifier.imaging import picture, rendering
from classifier.imaging.decoding import decode
from classifier.imaging.film import Film
from classifier.imaging.radiograph import Radiograph, Unreadable
from classifier.models import CachedPicture, Case, JobStatus
from classifier.services.shared import files, jobs
from classifier.services.shared.locks import case_lock

logger = logging.getLogger(__name__)


def radiograph_of(case: Case) -> Radiograph:
    """Raises FileNotFoundError if neither its picture nor its original is whole."""
    with suppress(FileNotFoundError, picture.DamagedPicture):
        return picture.unpack(files.read(case.picture_key))
    return decode(files.read_original(case), settings.LIMITS)


def film_of(case: Case, released: bool) -> Film:
    if case.frame is not None:
        with suppress(FileNotFoundError):
            return Film(files.small_picture(case), released=released, frame=tuple(case.frame))
    radiograph = radiograph_of(case)
    _mend_small(case, radiograph)
    return Film.of(radiograph, released)


def _mend_small(case: Case, radiograph: Radiograph) -> None:
    with suppress(FileNotFoundError):
        files.small_picture(case)
        return
    film = Film.of(radiograph)
    files.write(case.small_key, rendering.to_png(film.small))
    with case_lock():
        if not Case.objects.filter(pk=case.pk).update(frame=film.frame):
            files.discard([case.small_key])


def make_next(worker: UUID) -> bool:
    """False if no picture was asked for."""
    for job in jobs.claim(CachedPicture.objects.select_related("case").order_by("used_at"), worker):
        case = job.case
        is_kept_for_good = case.original_removed or (not job.size and files.exists(case.picture_key))
        try:
            radiograph = radiograph_of(case)
            files.write(case.picture_key, packed := picture.pack(radiograph))
            _mend_small(case, radiograph)
        except (FileNotFoundError, Unreadable) as error:
            logger.error("A case's picture cannot be made", extra={"case": case.uuid})
            jobs.finish(job, JobStatus.FAILED, str(error) if isinstance(error, Unreadable) else files.LOST)
            return True
        with jobs.finishing(job) as row:
            if row and is_kept_for_good:
                row.delete()
            elif row:
                row.status, row.size = JobStatus.DONE, len(packed)
                row.save()
            elif not Case.objects.filter(pk=case.pk).exists():
                files.discard([case.picture_key])
        return True
    return False
