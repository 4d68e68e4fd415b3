"""Reads, writes and removes stored files. Any storage failure is an `OSError`, on disk or in an S3 bucket."""

import hashlib
import logging
from collections.abc import Collection, Iterable
from contextlib import suppress

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from classifier.imaging import rendering
from classifier.imaging.radiograph import Grey
from classifier.models import Case, Original, PendingRemoval

logger = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 20
LOST = "The stored file is missing or damaged. Send the image again, or restore the file from a backup."


def write(key: str, data: bytes) -> None:
    default_storage.save(key, ContentFile(data))


def read(key: str) -> bytes:
    with default_storage.open(key) as file:
        return file.read()


def read_start(key: str, size: int) -> bytes:
    with default_storage.open(key) as file:
        return file.read(size)


def exists(key: str) -> bool:
    return default_storage.exists(key)


def read_original(original: Original) -> bytes:
    """Return an original file's bytes. Raise `FileNotFoundError` if it is missing or fails its checksum."""
    data = read(original.original_key)
    if hashlib.sha256(data).hexdigest() != original.sha256:
        raise FileNotFoundError
    return data


def is_intact(original: Original) -> bool:
    digest = hashlib.sha256()
    with suppress(FileNotFoundError), default_storage.open(original.original_key) as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
        return digest.hexdigest() == original.sha256
    return False


def small_picture(case: Case) -> Grey:
    """Return the downscaled image from which scoring starts.

    Raise `FileNotFoundError` if it is missing or damaged.
    """
    data = read(case.small_key)
    if not data or (small := rendering.from_png(data)) is None:
        raise FileNotFoundError
    return small


def schedule_removal(prefixes: Iterable[str]) -> None:
    """Schedule the removal of files by the sweep.

    Call this in the transaction that deletes the references to them. The removal is delayed until any worker
    that was writing to these paths must have finished.
    """
    due_at = timezone.now() + settings.SCORING_TIME_LIMIT
    removals = [PendingRemoval(prefix=prefix, due_at=due_at) for prefix in prefixes]
    PendingRemoval.objects.bulk_create(removals, ignore_conflicts=True)


def discard(prefixes: Collection[str]) -> None:
    """Remove files or folders once the transaction commits, and schedule the sweep to remove them again.

    The second removal covers a failure of the first, and files that a worker writes in the meantime.
    """
    schedule_removal(prefixes)
    transaction.on_commit(lambda: remove(prefixes))


def remove(prefixes: Iterable[str]) -> list[str]:
    """Remove files or folders, and return the prefixes that were removed.

    A storage error is logged, and the remaining prefixes are left for the sweep.
    """
    removed = []
    try:
        for prefix in prefixes:
            default_storage.delete_all(prefix)  # type: ignore[attr-defined]
            removed.append(prefix)
    except OSError:
        logger.exception("Files could not be removed yet")
    return removed


def remove_due(due: Iterable[PendingRemoval]) -> None:
    PendingRemoval.objects.filter(pk__in=remove(each.prefix for each in due)).delete()
