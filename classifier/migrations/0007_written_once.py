"""Has the database refuse edits to the audit trail and to predictions.

SQLite drops a table's triggers when a later migration rebuilds it. tests/views/test_audit.py would notice.
"""

from typing import Any

from django.db import migrations

# Predictions are deleted with their case, on erasure.
FORBIDDEN = {
    "classifier_auditevent": ("UPDATE", "DELETE"),
    "classifier_auditedcases": ("UPDATE", "DELETE"),
    "classifier_prediction": ("UPDATE",),
    "classifier_overlay": ("UPDATE",),
}
MESSAGE = "These rows are written once."


def forbid(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "sqlite":
        for table, actions in FORBIDDEN.items():
            for action in actions:
                editor.execute(
                    f"CREATE TRIGGER {table}_no_{action} BEFORE {action} ON {table} "
                    f"BEGIN SELECT RAISE(ABORT, '{MESSAGE}'); END"
                )
        return
    editor.execute(
        "CREATE FUNCTION classifier_written_once() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{MESSAGE}'; END $$"
    )
    for table, actions in FORBIDDEN.items():
        editor.execute(
            f"CREATE TRIGGER written_once BEFORE {' OR '.join(actions)} OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION classifier_written_once()"
        )


def allow(apps: Any, editor: Any) -> None:
    if editor.connection.vendor != "sqlite":
        editor.execute("DROP FUNCTION classifier_written_once() CASCADE")
        return
    for table, actions in FORBIDDEN.items():
        for action in actions:
            editor.execute(f"DROP TRIGGER {table}_no_{action}")


def forget_previews(apps: Any, _: Any) -> None:
    """They last an hour, and lack the columns that a preview now offers."""
    apps.get_model("classifier", "LabelSheet").objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("classifier", "0006_answers_and_audit")]

    operations = [
        migrations.RunPython(forbid, allow),
        migrations.RunPython(forget_previews, migrations.RunPython.noop),
    ]
