import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from django.core.files import File
from django.core.files.storage import FileSystemStorage
from more_itertools import takewhile_inclusive

# Images are refused when less than this would remain free, because the database needs disk space even to
# erase a case.
SPARE_BYTES = 200_000_000
CHUNK_BYTES = 1 << 20


def _flush_folder(folder: Path) -> None:
    """Flush a folder's new entries to disk, so that a power cut cannot lose a file that a row refers to."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network shares cannot flush a folder.
            raise
    finally:
        os.close(descriptor)


class DiskStorage(FileSystemStorage):
    """File storage that writes each file atomically and flushes it to disk before returning."""

    def __init__(self, location: Path) -> None:
        super().__init__(location, allow_overwrite=True)

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        changed = list(takewhile_inclusive(lambda folder: not folder.exists(), path.parents))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if shutil.disk_usage(path.parent).free < content.size + SPARE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        draft = path.with_name(f".{uuid4().hex}")
        try:
            with open(draft, "xb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
                file.writelines(content.chunks(CHUNK_BYTES))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            for folder in changed:
                _flush_folder(folder)
        finally:
            draft.unlink(missing_ok=True)
        return name

    def delete_all(self, name: str) -> None:
        """Delete a file, or a folder and everything in it."""
        path = Path(self.path(name))
        with suppress(FileNotFoundError):  # Another process may be removing it too.
            shutil.rmtree(path) if path.is_dir() else path.unlink()
