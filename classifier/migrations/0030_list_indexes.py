"""Adds indexes that keep a large site's lists and case pages quick."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("classifier", "0029_default_threshold")]

    operations = [
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("status", "scored"), _negated=True),
                fields=["status", "id"],
                name="unscored",
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("conflicts_with__isnull", False)),
                fields=["conflicts_with"],
                name="in_conflict",
            ),
        ),
        migrations.AddIndex(
            model_name="case", index=models.Index(fields=["device", "date"], name="by_device_and_date")
        ),
        migrations.AddIndex(
            model_name="prediction",
            index=models.Index(fields=["version", "p_normal", "case"], name="by_probability"),
        ),
    ]
