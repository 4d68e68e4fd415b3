"""Writes a consistent backup of a running site to one ZIP file.

The file can be restored to SQLite or PostgreSQL, and to disk or S3 storage. It holds backup.json (the format
version and the migration), tables/<model>.jsonl and files/<storage key>.
"""

import hashlib
import json
import os
import pickle
import shutil
import tempfile
import zipfile
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from uuid import UUID

from django.apps import apps
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import Max, Model, Q
from django.utils import timezone

from classifier.models import Action, AuditEvent, CachedPicture, Case, Copy, ModelVersion, Original
from classifier.services.cases import integrity
from classifier.services.shared import audit, files
from classifier.services.shared.errors import Refusal
from classifier.services.shared.snapshot import snapshot

FORMAT_VERSION = 1
HEADER = "backup.json"
APP = "classifier"
# These tables are not backed up. They hold running processes, unfinished steps and data that can be
# recomputed.
PASSING = (
    *("worker", "assignment", "labelsheet", "search", "submission", "pendingremoval"),
    *("cachedpicture", "keptheadline", "change", "weeklytally", "reportedweek", "process", "staleday"),
)
ROWS_A_QUERY = 2000
MOST_ATTEMPTS = 5


def kept_models() -> list[type[Model]]:
    models = apps.get_app_config(APP).get_models(include_auto_created=True)
    return [model for model in models if model._meta.model_name not in PASSING]


@dataclass(frozen=True)
class Written:
    rows: dict[str, int]
    """The number of rows in each table."""
    lost: list[str]
    """The storage keys of files that are missing or damaged and cannot be recreated."""
    erasures: int
    """The number of erasures made while the backup was being written. A restore repeats them."""


class _SpooledDirectory:
    """An on-disk replacement for zipfile's member list, which needs a gigabyte per million images."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._count = spool, 0

    def append(self, member: zipfile.ZipInfo) -> None:
        pickle.dump(member, self._spool)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._count))


def back_up(path: Path, each_file: Callable[[], object]) -> Written:
    if path.exists():
        raise Refusal(f"{path} exists. Choose another name.")
    draft = path.with_name(f"{path.name}.partial")
    try:
        written = _write_until_whole(draft, each_file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    audit.record(None, Action.BACKED_UP)
    return written


def _write_until_whole(draft: Path, each_file: Callable[[], object]) -> Written:
    """Write the backup, and start again if anything was erased in the meantime.

    The last of `MOST_ATTEMPTS` attempts is kept regardless, because a busy site might otherwise never get a
    backup.
    """
    for _ in range(MOST_ATTEMPTS):
        with open(draft, "w+b", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            with tempfile.TemporaryFile() as spool, zipfile.ZipFile(file, "w") as archive:
                archive.filelist = _SpooledDirectory(spool)  # type: ignore[assignment]
                written = _write(archive, each_file)
            file.flush()
            os.fsync(file.fileno())
        if not written.erasures:
            break
    return written


def _write(archive: zipfile.ZipFile, each_file: Callable[[], object]) -> Written:
    with snapshot():
        rows = {model._meta.label_lower: _write_table(archive, model) for model in kept_models()}
        bundle_keys = [key for version in ModelVersion.objects.all() for key in version.file_keys]
        last_event = AuditEvent.objects.aggregate(last=Max("pk", filter=Q(action=Action.ERASED)))["last"]
    # Stored files never change, so copying them after the snapshot is safe unless one is erased meanwhile.
    lost = [key for key in bundle_keys if not _write_file(archive, key)]
    for original in _originals_in(archive):
        lost += _write_film(archive, original)
        each_file()
    erasures = AuditEvent.objects.filter(pk__gt=last_event or 0, action=Action.ERASED)
    erased = list(erasures.values_list("case", flat=True))
    migrations = MigrationLoader(connection).graph.leaf_nodes(APP)
    header = {"format": FORMAT_VERSION, "taken": timezone.now(), "migrations": migrations, "rows": rows}
    archive.writestr(
        HEADER, json.dumps(header | {"erased": list(filter(None, erased))}, indent=1, default=str)
    )
    return Written(rows, lost, len(erased))


def _originals_in(archive: zipfile.ZipFile) -> Iterator[Original]:
    """Yield the cases and copies in the archive's tables, using a temporary file to keep memory use low."""
    for kind in (Case, Copy):
        with tempfile.TemporaryFile() as lines:
            with archive.open(f"tables/{kind._meta.label_lower}.jsonl") as table:
                shutil.copyfileobj(table, lines)
            lines.seek(0)
            yield from (kind(**row | {"uuid": UUID(row["uuid"])}) for row in map(json.loads, lines))


def _write_film(archive: zipfile.ZipFile, original: Original) -> list[str]:
    """Write an original and its derived images to the archive, and return the keys of any lost files."""
    is_expected = not original.original_removed
    is_whole = is_expected and _write_file(archive, original.original_key) == original.sha256
    lost = (
        [original.original_key] if is_expected and not is_whole and integrity.is_still_kept(original) else []
    )
    if isinstance(original, Case) and original.has_picture:
        _write_file(archive, original.small_key)
        if not (is_whole and CachedPicture.objects.filter(case=original.pk).exists()):
            has_picture = _write_file(archive, original.picture_key)
            lost += [original.picture_key] if original.original_removed and not has_picture else []
    return lost


def _rows(model: type[Model]) -> Iterator[dict]:
    return model._base_manager.order_by("pk").values().iterator(ROWS_A_QUERY)


def _as_text(value: object) -> str:
    """Return a value that JSON cannot encode as text that the field's `to_python` can read back."""
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


def _write_table(archive: zipfile.ZipFile, model: type[Model]) -> int:
    entry = zipfile.ZipInfo(f"tables/{model._meta.label_lower}.jsonl")
    entry.compress_type = zipfile.ZIP_DEFLATED
    count = 0
    with archive.open(entry, "w", force_zip64=True) as table:
        for row in _rows(model):
            table.write(json.dumps(row, default=_as_text).encode() + b"\n")
            count += 1
    return count


def _write_file(archive: zipfile.ZipFile, key: str) -> str:
    """Copy a stored file to the archive and return its SHA-256, or an empty string if the file is missing."""
    try:
        stored = default_storage.open(key)
    except FileNotFoundError:
        return ""
    digest = hashlib.sha256()
    with stored, archive.open(f"files/{key}", "w", force_zip64=True) as copy:
        while chunk := stored.read(files.CHUNK_BYTES):
            digest.update(chunk)
            copy.write(chunk)
    del archive.NameToInfo[f"files/{key}"]
    return digest.hexdigest()
