"""Adds an index that finds the unconfirmed cases whose results a blind reviewer may see."""

from typing import Any

from django.db import migrations, models


def forget_statistics(apps: Any, editor: Any) -> None:
    """Have the sweep analyse SQLite's indexes again. This pragma holds the site's size at the last time."""
    if editor.connection.vendor == "sqlite":
        editor.execute("PRAGMA user_version = 0")


class Migration(migrations.Migration):
    dependencies = [("classifier", "0030_list_indexes")]

    operations = [
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("confirmed_label", ""), ("status", "scored")),
                fields=["id", "readers"],
                name="unconfirmed_by_id",
            ),
        ),
        migrations.RunPython(forget_statistics, migrations.RunPython.noop),
    ]
