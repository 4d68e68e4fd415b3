"""Finds lost and damaged files, and repairs those that can be repaired."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import QuerySet

from classifier.models import CachedPicture, Case, Copy, JobStatus, Original, PendingRemoval, Status
from classifier.services.cases import pictures
from classifier.services.shared import files, wakeups
from classifier.services.shared.locks import case_lock

ROWS_A_QUERY = 500


@dataclass(frozen=True)
class Finding:
    original: Original
    problem: str = ""
    is_loss: bool = False
    """Whether the file can be recovered only by sending the image again or from a backup."""


def heal(sha256: str, data: bytes) -> None:
    """Replace a lost or damaged original with an identical file that has been sent again."""
    for kind in (Case, Copy):
        for original in kind.objects.filter(sha256=sha256, original_removed=False):
            if files.is_intact(original):
                return
            files.write(original.original_key, data)
            with case_lock():
                if not kind.objects.filter(pk=original.pk, original_removed=False).exists():
                    files.discard([original.original_key])
                again = {"status": JobStatus.QUEUED, "reason": "", "attempts": 0}
                Case.objects.filter(sha256=sha256, status=Status.FAILED).update(**again)
                CachedPicture.objects.filter(case__sha256=sha256, status=JobStatus.FAILED).update(**again)
            wakeups.wake(wakeups.SCORING)


def bring_back(sha256: str, data: bytes) -> None:
    """Store an original again after retention removed it, because a DICOM result needs its header.

    The caller must hold the case lock. Retention removes the file again once the result has been delivered.
    """
    for kind in (Case, Copy):
        for original in kind.objects.filter(sha256=sha256, original_removed=True):
            PendingRemoval.objects.filter(prefix=original.original_key).delete()
            files.write(original.original_key, data)
            kind.objects.filter(pk=original.pk).update(original_removed=False)


def in_pages(rows: QuerySet) -> Iterator:
    """Yield the rows in pages, so that no cursor or transaction stays open while a slow caller works."""
    last = 0
    while page := list(rows.filter(pk__gt=last).order_by("pk")[:ROWS_A_QUERY]):
        yield from page
        last = page[-1].pk


def is_still_kept(original: Original) -> bool:
    """Return whether the original should still exist, since erasure or retention may have just removed it."""
    return any(
        kind.objects.filter(uuid=original.uuid, original_removed=False).exists() for kind in (Case, Copy)
    )


def verify() -> Iterator[Finding]:
    """Check every stored original and yield a `Finding` for each.

    Workers are asked to recreate any derived images that are missing or damaged.
    """
    for kind in (Case, Copy):
        for original in in_pages(kind.objects.all()):
            if not (original.original_removed or files.is_intact(original)) and is_still_kept(original):
                yield Finding(original, "The original is missing or damaged.", is_loss=True)
            else:
                yield (
                    _check_pictures(original) if kind is Case and original.has_picture else Finding(original)
                )


def _check_pictures(case: Case) -> Finding:
    if case.original_removed and not pictures.stored(case):
        return Finding(
            case, "The viewer's image is missing or damaged, and the original has been removed.", is_loss=True
        )
    if not case.original_removed and files.exists(case.picture_key) and not pictures.stored(case):
        return Finding(case, "The viewer's image was damaged, and will be made again.")
    try:
        files.small_picture(case)
    except FileNotFoundError:
        pictures.request(case)
        return Finding(case, "The downscaled image was missing or damaged, and will be made again.")
    return Finding(case)
