"""A case's files. Any failure of the store is an OSError, on a disk or in a bucket."""

import logging
from collections.abc import Iterable

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from classifier.imaging import rendering
from classifier.imaging.radiograph import Grey
from classifier.models import Case, PendingRemoval

logger = logging.getLogger(__name__)


def write(key: str, data: bytes) -> None:
    default_storage.save(key, ContentFile(data))


def read(key: str) -> bytes:
    with default_storage.open(key) as file:
        return file.read()


def exists(key: str) -> bool:
    return default_storage.exists(key)


def small_picture(case: Case) -> Grey:
    """The film as scoring starts from it."""
    return rendering.from_png(read(case.small_key))


def remove_folders(folders: Iterable[str]) -> list[str]:
    """Returns those that are gone. The rest stay pending, for the sweep."""
    removed = []
    try:
        for folder in folders:
            default_storage.delete_folder(folder)  # type: ignore[attr-defined]
            removed.append(folder)
    except OSError:
        logger.exception("Files could not be removed yet")
    return removed


def remove_due(due: Iterable[PendingRemoval]) -> None:
    PendingRemoval.objects.filter(pk__in=remove_folders(each.folder for each in due)).delete()
