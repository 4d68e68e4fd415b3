"""Drops the columns that uploads and corrections have replaced, and watches cases for changes again."""

from functools import partial
from importlib import import_module

from django.db import migrations, models

changes = import_module("classifier.migrations.0014_changes")
WATCHED = (*changes.WATCHED, "patient_unclear", "series_uid", "sop_uid", "study_time", "age", "sex", "view")


class Migration(migrations.Migration):
    dependencies = [("classifier", "0016_fill_arrivals")]

    operations = [
        migrations.RemoveField(
            model_name="copy",
            name="sop_uid",
        ),
        migrations.RemoveField(
            model_name="delivery",
            name="case",
        ),
        migrations.RemoveField(
            model_name="patient",
            name="kept_apart",
        ),
        migrations.RemoveField(
            model_name="upload",
            name="tagged_id_key",
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("peer", "upload", "kind"), name="delivered_once"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("peer__isnull", False), ("upload__isnull", False)),
                    models.Q(("event__isnull", False), ("webhook__isnull", False)),
                    _connector="OR",
                ),
                name="a_delivery_has_a_destination",
            ),
        ),
        migrations.RunPython(partial(changes.add_triggers, watched=WATCHED), changes.unwatch),
    ]
