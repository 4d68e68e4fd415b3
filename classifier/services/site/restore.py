"""Restores a backup into an empty site.

The data is loaded at the migration at which the backup was taken, and the database is then migrated forward.
"""

import json
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model
from more_itertools import chunked

from classifier.models import Case, User
from classifier.models.connections import RESTORED
from classifier.services.cases import erasure
from classifier.services.shared import changes, files, jobs
from classifier.services.shared.errors import Refusal
from classifier.services.site import installation
from classifier.services.site.backup import APP, FORMAT_VERSION, HEADER, ROWS_A_QUERY
from classifier.services.worker import upkeep

FIRST_MIGRATION = (APP, "0001_initial")
DESTINATIONS = ("peer", "webhook")


def restore(path: Path, each_file: Callable[[], object]) -> dict[str, int]:
    """Restore a backup, and return the number of rows in each table.

    DICOM nodes and webhooks are restored paused. If the restore fails, the database is left empty and the
    files that it added are removed.
    """
    tables = connection.introspection.table_names()
    if any(model._meta.db_table in tables and model.objects.exists() for model in (User, Case)):
        raise Refusal("This site has users or cases already. Restore into an empty data folder or database.")
    brought = []
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(HEADER))
            targets = _known_migrations(header)
            for name in archive.namelist():
                if (key := name.removeprefix("files/")) != name:
                    # Files that were already in the store are not removed if the restore fails.
                    brought += [] if files.exists(key) else [key]
                    files.write(key, archive.read(name))
                    each_file()
            with installation.install_lock():
                _load_tables(archive, targets, header["rows"])
        brought.clear()
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise Refusal(f"This is not a whole CXRweb backup: {error}") from error
    finally:
        files.remove(brought)
    installation.migrate()
    for claimed in jobs.running():
        jobs.put_back(claimed)
    # A backup lists the cases that were erased while it was written.
    erasure.erase(None, Case.objects.filter(uuid__in=header.get("erased", [])))
    changes.restart()
    upkeep.refresh_statistics()
    return header["rows"]


def _known_migrations(header: dict[str, Any]) -> list[tuple[str, str]]:
    targets = [(app, name) for app, name in header["migrations"]]
    known = MigrationExecutor(connection).loader.graph.nodes
    if header["format"] > FORMAT_VERSION or any(target not in known for target in targets):
        raise Refusal(
            "This backup is from a later CXRweb release. Upgrade CXRweb, and then restore it again."
        )
    return targets


def _migrate(targets: list[tuple[str, str]]) -> MigrationExecutor:
    executor = MigrationExecutor(connection)
    executor.migrate(targets)
    return executor


def _load_tables(archive: zipfile.ZipFile, targets: list[tuple[str, str]], tables: dict[str, int]) -> None:
    # Even an empty site may have rows for its settings and the built-in model. They are deleted at the first
    # migration, because later migrations forbid deleting audit events.
    executor = _migrate([FIRST_MIGRATION])
    with transaction.atomic(), connection.cursor() as cursor:
        for model in executor.loader.project_state(FIRST_MIGRATION).apps.get_app_config(APP).get_models():
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
    apps_then = _migrate(targets).loader.project_state(targets).apps
    models = [apps_then.get_model(label) for label in tables]
    with transaction.atomic(), connection.cursor() as cursor:
        for model, label in zip(models, tables, strict=True):
            if model._meta.model_name == "finding":  # A migration has already added the built-in findings.
                model._base_manager.all().delete()
            _load_table(archive, model, label)
            if model._meta.model_name in DESTINATIONS:
                # A backup from release 0.2.0 has no `paused` column. The migration that adds the column sets
                # it from `problem`.
                paused = {"paused": True} if hasattr(model, "paused") else {}
                model._base_manager.update(problem=RESTORED, **paused)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _load_table(archive: zipfile.ZipFile, model: type[Model], label: str) -> None:
    fields = {field.attname: field for field in model._meta.concrete_fields}
    for field in fields.values():
        field.auto_now_add = False  # type: ignore[attr-defined]
    with archive.open(f"tables/{label}.jsonl") as lines:
        for rows in chunked(map(json.loads, lines), ROWS_A_QUERY):
            model._base_manager.bulk_create(
                model(**{name: fields[name].to_python(value) for name, value in row.items()}) for row in rows
            )
