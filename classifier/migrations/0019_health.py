"""Adds heartbeats, the station that made each image, and a trigger that keeps weekly figures current.

A later migration that rebuilds the cases' table must start with `drop_triggers` and end with `add_triggers`.
"""

from importlib import import_module
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

changes = import_module("classifier.migrations.0014_changes")
WATCHED = import_module("classifier.migrations.0017_require_arrivals").WATCHED


def _watch_changes(apps: Any, editor: Any) -> None:
    changes.add_triggers(apps, editor, WATCHED)


def add_triggers(apps: Any, editor: Any) -> None:
    _watch_changes(apps, editor)
    trigger = (
        "CREATE TRIGGER note_stale_day AFTER UPDATE ON classifier_case FOR EACH ROW "
        "WHEN (OLD.date <> NEW.date OR OLD.station <> NEW.station OR OLD.is_sample <> NEW.is_sample)"
    )
    note = "INSERT INTO classifier_staleday (date) VALUES (OLD.date);"
    if editor.connection.vendor == "sqlite":
        editor.execute(f"{trigger} BEGIN {note} END")
    else:
        body = f"BEGIN PERFORM pg_advisory_xact_lock({changes.CASE_LOCK}); {note} RETURN NULL; END"
        editor.execute(
            f"CREATE FUNCTION classifier_note_stale_day() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$"
        )
        editor.execute(f"{trigger} EXECUTE FUNCTION classifier_note_stale_day()")


def drop_triggers(apps: Any, editor: Any) -> None:
    changes.unwatch(apps, editor)
    is_sqlite = editor.connection.vendor == "sqlite"
    editor.execute(
        "DROP TRIGGER note_stale_day" if is_sqlite else "DROP FUNCTION classifier_note_stale_day() CASCADE"
    )


def recount_every_week(apps: Any, editor: Any) -> None:
    """Correct the figures that went stale before the trigger existed."""
    editor.execute("INSERT INTO classifier_staleday (date) SELECT DISTINCT week FROM classifier_weeklytally")


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0018_provider_accounts"),
    ]

    operations = [
        migrations.RunPython(changes.unwatch, _watch_changes),
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "part",
                    models.CharField(
                        choices=[
                            ("web", "web server"),
                            ("sweep", "sweep"),
                            ("receiver", "DICOM receiver"),
                            ("worker", "worker"),
                        ],
                        max_length=8,
                    ),
                ),
                ("host", models.CharField(max_length=300)),
                ("pid", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[("running", "Running"), ("stopped", "Stopped"), ("crashed", "Crashed")],
                        default="running",
                        max_length=8,
                    ),
                ),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "ordering": ["part", "host", "pid"],
            },
        ),
        migrations.CreateModel(
            name="Rescoring",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("device", models.CharField(blank=True, max_length=128)),
                ("station", models.CharField(blank=True, max_length=128)),
                ("done", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="StaleDay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("date", models.DateField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name="case",
            name="by_device",
        ),
        migrations.AddField(
            model_name="alert",
            name="station",
            field=models.CharField(blank=True, max_length=128, null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="station",
            field=models.CharField(blank=True, db_default="", max_length=128),
        ),
        migrations.AddField(
            model_name="delivery",
            name="refused_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="station",
            field=models.CharField(blank=True, db_default="", max_length=128),
        ),
        migrations.AddField(
            model_name="webhook",
            name="retry_after",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(
                choices=[
                    ("drift", "A device's images have changed"),
                    ("new_device", "A new device is unlike the rest"),
                    ("agreement", "Agreement with confirmed labels has fallen"),
                    ("peer_silent", "A DICOM node has stopped sending"),
                    ("deliveries", "Deliveries are backing up"),
                    ("refused", "Deliveries have been refused"),
                    ("queue", "Images are waiting to be scored"),
                    ("process", "A process is not running"),
                    ("disk", "Disk space is low"),
                    ("misfiled", "A result was sent to the wrong record"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="alert",
            name="subject",
            field=models.CharField(blank=True, max_length=300),
        ),
        migrations.AlterField(
            model_name="webhook",
            name="scored",
            field=models.BooleanField(default=True, verbose_name="an image is scored"),
        ),
        migrations.AlterField(
            model_name="weeklytally",
            name="by",
            field=models.CharField(
                choices=[("all", "All"), ("device", "Device"), ("room", "Room"), ("site", "Site")],
                max_length=8,
            ),
        ),
        migrations.AlterField(
            model_name="weeklytally",
            name="name",
            field=models.CharField(blank=True, max_length=300),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["device", "station", "date", "id"], name="by_device"),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(fields=["peer", "route", "created_at"], name="uploads_of_a_node"),
        ),
        migrations.AddField(
            model_name="rescoring",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="classifier.modelversion"
            ),
        ),
        migrations.AddConstraint(
            model_name="rescoring",
            constraint=models.UniqueConstraint(fields=("version", "device", "station"), name="rescored_once"),
        ),
        migrations.RunPython(add_triggers, drop_triggers),
        migrations.RunPython(recount_every_week, migrations.RunPython.noop),
    ]
