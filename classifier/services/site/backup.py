"""A consistent copy of a running site, in one ZIP that suits either database and either store.

It holds backup.json (the format and the migration), tables/<model>.jsonl and files/<storage key>.
"""

import json
import os
import shutil
import zipfile
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from django.apps import apps
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import Max, Model, Q
from django.utils import timezone

from classifier.models import Action, AuditEvent, Case, CaseQuerySet, Copy, ModelVersion
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.snapshot import snapshot

FORMAT_VERSION = 1
HEADER = "backup.json"
APP = "classifier"
# They describe running processes and half-finished steps, which a restored site does not have.
PASSING = ("worker", "assignment", "labelsheet", "search", "submission", "pendingremoval")
ROWS_A_QUERY = 2000
MOST_ATTEMPTS = 5


class _Outdated(Exception):
    """A case was erased or joined after the snapshot."""


def kept_models() -> list[type[Model]]:
    models = apps.get_app_config(APP).get_models(include_auto_created=True)
    return [model for model in models if model._meta.model_name not in PASSING]


def back_up(path: Path, each_file: Callable[[], object]) -> dict[str, int]:
    """Returns the rows of each table."""
    if path.exists():
        raise Refusal(f"{path} exists. Choose another name.")
    draft = path.with_name(f"{path.name}.partial")
    try:
        rows = _write_until_whole(draft, each_file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    audit.record(None, Action.BACKED_UP)
    return rows


def _write_until_whole(draft: Path, each_file: Callable[[], object]) -> dict[str, int]:
    for _ in range(MOST_ATTEMPTS):
        with (
            open(draft, "wb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file,
            suppress(_Outdated),
        ):
            with zipfile.ZipFile(file, "w") as archive:
                rows = _write(archive, each_file)
            file.flush()
            os.fsync(file.fileno())
            return rows
    raise Refusal("Cases kept being erased while the backup ran, and it must not hold them. Try again.")


def _keys_of(cases: CaseQuerySet) -> list[str]:
    originals = chain(cases.iterator(), Copy.objects.filter(case__in=cases).iterator())
    return [key for original in originals for key in original.file_keys]


def _write(archive: zipfile.ZipFile, each_file: Callable[[], object]) -> dict[str, int]:
    with snapshot():
        rows = {model._meta.label_lower: _write_table(archive, model) for model in kept_models()}
        keys = [key for version in ModelVersion.objects.all() for key in version.file_keys]
        keys += _keys_of(Case.objects.all())
        last_event = AuditEvent.objects.aggregate(last=Max("pk", filter=Q(action=Action.ERASED)))["last"]
    erased_since = AuditEvent.objects.filter(pk__gt=last_event or 0, action=Action.ERASED)
    # Stored files never change, so copying them after the snapshot is safe unless one goes meanwhile.
    missing = []
    for key in keys:
        missing += [] if _write_file(archive, key) else [key]
        each_file()
    if erased_since.exists():
        raise _Outdated
    if missing:
        wanted = {*_keys_of(Case.objects.all()), *(key for key in keys if key.startswith("models/"))}
        if lost := [key for key in missing if key in wanted]:
            raise Refusal(
                f"{len(lost)} stored files are missing, the first {lost[0]}. "
                "Put them back or erase their cases."
            )
        if not all(key.endswith("/original") for key in missing):  # Retention may have taken those.
            raise _Outdated
    migrations = MigrationLoader(connection).graph.leaf_nodes(APP)
    header = {
        "format": FORMAT_VERSION,
        "taken": timezone.now(),
        "migrations": migrations,
        "rows": rows,
    }
    archive.writestr(HEADER, json.dumps(header, indent=1, default=str))
    return rows


def _rows(model: type[Model]) -> Iterator[dict]:
    return model._base_manager.order_by("pk").values().iterator(ROWS_A_QUERY)


def _as_text(value: object) -> str:
    """As the field's `to_python` reads it."""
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


def _write_file(archive: zipfile.ZipFile, key: str) -> bool:
    try:
        stored = default_storage.open(key)
    except FileNotFoundError:
        return False
    with stored, archive.open(f"files/{key}", "w", force_zip64=True) as copy:
        shutil.copyfileobj(stored, copy)
    return True
