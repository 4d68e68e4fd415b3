"""Databases whose transactions commit, for tests that use several threads or restore a backup."""

import secrets
import shutil
from contextlib import closing, contextmanager

from django.db import connection, connections


def _new_name(folder):
    name = f"site_{secrets.token_hex(4)}"
    return str(folder / f"{name}.sqlite3") if connection.vendor == "sqlite" else name


def make_template(folder):
    """Copy the test database, which is much faster than migrating. No transaction may be open."""
    name = _new_name(folder)
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("VACUUM INTO %s", [name])
        else:
            cursor.execute(f"CREATE DATABASE {name} TEMPLATE {connection.settings_dict['NAME']}")
    return name


@contextmanager
def new_database(folder, template=None):
    """Switch all threads to a copy of the template, or to a database with no tables if there is none."""
    outer, options, name = connections["default"], connections.settings["default"], _new_name(folder)
    if outer.vendor != "sqlite":
        with closing(outer.copy()) as server, server.cursor() as cursor:
            cursor.execute(f"CREATE DATABASE {name} TEMPLATE {template or 'template1'}")
            cursor.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    elif template:
        shutil.copyfile(template, name)
    connections.settings["default"] = options | {"NAME": name}
    connections["default"] = connections.create_connection("default")
    try:
        yield
    finally:
        connection.close()
        connections.settings["default"], connections["default"] = options, outer


def all_rows():
    """Yield the name of every table, with the text of its rows."""
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            yield table, repr(cursor.fetchall())
