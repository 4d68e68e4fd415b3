"""The viewer's pictures: a bounded cache that workers fill from the originals, when someone asks.

A picture with no row in the cache is kept for good: its original has gone, or release 0.1.0 made it.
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
    """Has a worker make whichever of the case's pictures are missing. None if the case has gone."""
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
    """It is tried again later, since a file can be put back and memory can come free."""
    return Q(status=JobStatus.FAILED, used_at__gt=timezone.now() - settings.SCORING_TIME_LIMIT)


def note_use(case: Case) -> None:
    now = timezone.now()
    stale = CachedPicture.objects.filter(case=case, used_at__lt=now - settings.SCORING_TIME_LIMIT)
    if stale.exists():
        stale.update(used_at=now)


def stored(case: Case) -> Radiograph | None:
    """The case's picture, if it is there and whole. A damaged one is removed, so that it is made again."""
    try:
        return picture.unpack(files.read(case.picture_key))
    except picture.DamagedPicture:
        if not case.original_removed:
            files.remove([case.picture_key])
    except FileNotFoundError:
        pass
    return None


def waited_for(case: Case) -> Radiograph:
    """The case's picture, which a worker makes in a moment if it is not in the cache."""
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
    """If not, a worker is asked for its picture. A film that is lost either way holds nothing up."""
    if not case.has_picture or stored(case):
        return True
    if CachedPicture.objects.filter(case=case, status=JobStatus.FAILED).exists() and not files.is_intact(
        case
    ):
        return True
    request(case)
    return False


def keep_for_good(case: Case) -> bool:
    """Under the lock, after `can_outlive_original`. False if the cache has dropped the picture since."""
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
        # The last picture of a film whose original is damaged is no longer a cache.
        can_be_made_again = files.is_intact(cached.case)
        with case_lock():
            if made.filter(pk=cached.pk).delete()[0] and can_be_made_again:
                default_storage.delete_all(cached.case.picture_key)  # type: ignore[attr-defined]
        excess -= cached.size
