"""Bulk writes that need less work per row than the ORM, so that the case lock is held for less time."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model
from more_itertools import chunked, flatten

ROWS_A_STATEMENT = 500


def insert(model: type[Model], columns: Sequence[str], values: Iterable[Sequence[int | str]]) -> None:
    """Insert rows of plain values, without making an object of each."""
    table, *names = map(connections[DEFAULT_DB_ALIAS].ops.quote_name, (model._meta.db_table, *columns))
    _execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES {{}}", values)


def update(instances: Sequence[Model], names: Sequence[str]) -> None:
    """Save these fields of each instance.

    `bulk_update` does the same, but compiles a CASE expression for every value, which takes far longer.
    """
    if not instances:
        return
    meta, connection = instances[0]._meta, connections[DEFAULT_DB_ALIAS]
    fields = [cast(Field, meta.get_field(name)) for name in (*names, meta.pk.name)]
    values = [
        [field.get_db_prep_save(getattr(each, field.attname), connection) for field in fields]
        for each in instances
    ]
    columns = [connection.ops.quote_name(cast(str, field.column)) for field in fields]
    if connection.vendor == "sqlite":  # SQLite's statements are cheap, and old versions lack UPDATE FROM.
        *assignments, key = (f"{column} = %s" for column in columns)
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {meta.db_table} SET {', '.join(assignments)} WHERE {key}", values)
        return
    *assignments, key = (
        f"{column} = given.column{number}::{field.cast_db_type(connection)}"
        for number, (column, field) in enumerate(zip(columns, fields, strict=True), start=1)
    )
    _execute(
        f"UPDATE {meta.db_table} SET {', '.join(assignments)} FROM (VALUES {{}}) given WHERE {key}", values
    )


def _execute(statement: str, values: Iterable[Sequence[Any]]) -> None:
    """Run a statement for each chunk of rows, filling its `{}` placeholder with the chunk's VALUES list."""
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        for chunk in chunked(values, ROWS_A_STATEMENT):
            row = f"({', '.join(['%s'] * len(chunk[0]))})"
            cursor.execute(statement.format(", ".join([row] * len(chunk))), list(flatten(chunk)))
