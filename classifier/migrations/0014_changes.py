"""Has the database note each change to a case, so that no writer can forget to.

SQLite drops a table's triggers when a later migration rebuilds it. tests/api/test_changes.py would notice.
"""

import time
from typing import Any

from django.db import migrations

WATCHED = (
    *("status", "reason", "result_id", "conflicts_with_id", "confirmed_label", "confirmed_by", "blind_label"),
    *("disputed", "pcr", "patient_key", "patient_id", "accession", "site", "device", "date", "study_uid"),
)
CASE_LOCK = 0x43585243
INSERT = 'INSERT INTO classifier_change ("case", gone, date)'


def _note(row: str, gone: str) -> str:
    forget = f'DELETE FROM classifier_change WHERE "case" = {row}.uuid'
    return f"{forget}; {INSERT} VALUES ({row}.uuid, {gone}, {row}.date);"


def watch(apps: Any, editor: Any) -> None:
    # Keys start at the time, so that a cursor from before a restore is older than all that is restored.
    start, is_sqlite = time.time_ns() // 1000, editor.connection.vendor == "sqlite"
    if is_sqlite:
        editor.execute("DELETE FROM sqlite_sequence WHERE name = 'classifier_change'")
        editor.execute(f"INSERT INTO sqlite_sequence VALUES ('classifier_change', {start})")
    else:
        editor.execute(f"SELECT setval(pg_get_serial_sequence('classifier_change', 'id'), {start})")
    editor.execute(f"{INSERT} SELECT uuid, false, date FROM classifier_case ORDER BY id")
    add_triggers(apps, editor)


def add_triggers(apps: Any, editor: Any, watched: tuple[str, ...] = WATCHED) -> None:
    is_sqlite = editor.connection.vendor == "sqlite"
    differs = " OR ".join(
        f"OLD.{name} {'IS NOT' if is_sqlite else 'IS DISTINCT FROM'} NEW.{name}" for name in watched
    )
    for action, when in (("INSERT", ""), ("UPDATE", f"WHEN ({differs})"), ("DELETE", "")):
        note = _note("OLD", "true") if action == "DELETE" else _note("NEW", "false")
        trigger = f"CREATE TRIGGER note_{action} AFTER {action} ON classifier_case FOR EACH ROW {when}"
        if is_sqlite:
            editor.execute(f"{trigger} BEGIN {note} END")
        else:
            # The lock is held to the commit, so a later key is never visible before an earlier one.
            body = f"BEGIN PERFORM pg_advisory_xact_lock({CASE_LOCK}); {note} RETURN NULL; END"
            editor.execute(
                f"CREATE FUNCTION classifier_note_{action}() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$"
            )
            editor.execute(f"{trigger} EXECUTE FUNCTION classifier_note_{action}()")


def unwatch(apps: Any, editor: Any) -> None:
    for action in ("INSERT", "UPDATE", "DELETE"):
        is_sqlite = editor.connection.vendor == "sqlite"
        editor.execute(
            f"DROP TRIGGER note_{action}"
            if is_sqlite
            else f"DROP FUNCTION classifier_note_{action}() CASCADE"
        )


class Migration(migrations.Migration):
    dependencies = [("classifier", "0013_monitoring")]

    operations = [migrations.RunPython(watch, unwatch)]
