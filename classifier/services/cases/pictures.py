"""A size-limited cache of the images that the viewer shows, which workers create from originals on request.

An image without a `CachedPicture` row is never evicted. Either its original has been removed, or it was
created by release 0.1.0.
"""

import time

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Q, Sum
from django.utils import timezone

from classifier.imaging import picture
from classifier.imaging.radiograph import Radiograph
from classifier.models import CachedPicture, Case, JobStatus, Worker
from classifier.models.cases import WAITING
from classifier.services.shared import files, wakeups
from classifier.services.shared.errors import Gone, NotReady, Refusal
from classifier.services.shared.locks import case_lock

EVICTIONS_A_SWEEP = 50
PATIENCE_SECONDS = 8


def request(case: Case) -> CachedPicture | None:
    """Ask a worker to create the case's missing derived images, and return the job.

    Return None if the case no longer exists.
    """
    if known := CachedPicture.objects.filter(Q(status__in=WAITING) | just_failed(), case=case).first():
        return known
    with case_lock():
        if not Case.objects.filter(pk=case.pk).exists():
            return None
        job = CachedPicture.objects.get_or_create(case=case)[0]
        if not job.is_waiting:
            job.status, job.attempts, job.used_at = JobStatus.QUEUED, 0, timezone.now()
            job.save()
        transaction.on_commit(lambda: wakeups.wake(wakeups.SCORING))
    return job


def just_failed() -> Q:
    """Return a filter for image jobs that failed too recently to be tried again.

    Older failures are retried, because the file may have been restored or memory may have been freed.
    """
    return Q(status=JobStatus.FAILED, used_at__gt=timezone.now() - settings.SCORING_TIME_LIMIT)


def note_use(case: Case) -> None:
    now = timezone.now()
    stale = CachedPicture.objects.filter(case=case, used_at__lt=now - settings.SCORING_TIME_LIMIT)
    if stale.exists():
        stale.update(used_at=now)


def stored(case: Case) -> Radiograph | None:
    """Return the case's viewer image, or None if it is missing or damaged.

    A damaged file is deleted so that it is created again, unless the original has been removed.
    """
    try:
        return picture.unpack(files.read(case.picture_key))
    except picture.DamagedPicture:
        if not case.original_removed:
            files.remove([case.picture_key])
    except FileNotFoundError:
        pass
    return None


def waited_for(case: Case) -> Radiograph:
    """Return the case's viewer image, waiting briefly for a worker to create it if it is not in the cache."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (radiograph := stored(case)):
        if not (job := request(case)):
            raise Gone
        if not job.is_waiting:
            raise Refusal(job.reason)
        if time.monotonic() > deadline or not Worker.objects.alive().exists():
            raise NotReady
        time.sleep(0.03)
    note_use(case)
    return radiograph


def can_outlive_original(case: Case) -> bool:
    """Return whether the case's original can be removed without losing the image for the viewer.

    If the viewer image has yet to be created, ask a worker for it and return False. An image whose original
    is already lost does not delay the removal.
    """
    if not case.has_picture or stored(case):
        return True
    if CachedPicture.objects.filter(case=case, status=JobStatus.FAILED).exists() and not files.is_intact(
        case
    ):
        return True
    request(case)
    return False


def keep_for_good(case: Case) -> bool:
    """Take the case's viewer image out of the cache's control, so that it is never evicted.

    Call this under the case lock, after `can_outlive_original`. Return False if the image has been evicted in
    the meantime.
    """
    if case.has_picture and not files.exists(case.picture_key) and files.is_intact(case):
        return False
    CachedPicture.objects.filter(case=case).delete()
    return True


def evict() -> None:
    made = CachedPicture.objects.filter(status=JobStatus.DONE)
    excess = (made.aggregate(size=Sum("size"))["size"] or 0) - settings.PICTURE_CACHE_BYTES
    for cached in made.select_related("case").order_by("used_at")[: EVICTIONS_A_SWEEP if excess > 0 else 0]:
        if excess <= 0:
            break
        # If the original is damaged, the cached image is the only copy left, so its file is kept.
        can_be_made_again = files.is_intact(cached.case)
        with case_lock():
            if made.filter(pk=cached.pk).delete()[0] and can_be_made_again:
                default_storage.delete_all(cached.case.picture_key)  # type: ignore[attr-defined]
        excess -= cached.size
