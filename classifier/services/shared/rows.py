from collections.abc import Sequence
from typing import cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model


def update(instances: Sequence[Model], names: Sequence[str]) -> None:
    """Save these fields of each instance, by running one prepared statement for each row.

    `bulk_update` does the same, but compiles a CASE expression for every value, which takes far longer.
    """
    if not instances:
        return
    meta, connection = instances[0]._meta, connections[DEFAULT_DB_ALIAS]
    fields = [cast(Field, meta.get_field(name)) for name in (*names, meta.pk.name)]
    *assignments, key = (f"{connection.ops.quote_name(cast(str, field.column))} = %s" for field in fields)
    values = [
        [field.get_db_prep_save(getattr(each, field.attname), connection) for field in fields]
        for each in instances
    ]
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {meta.db_table} SET {', '.join(assignments)} WHERE {key}", values)
