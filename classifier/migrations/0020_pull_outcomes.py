"""Records what became of each study that a pull asked for."""

import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0019_health"),
    ]

    operations = [
        migrations.CreateModel(
            name="RequestedSeries",
            fields=[
                ("key", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("moves", models.PositiveIntegerField(default=0)),
                ("answers", models.JSONField(default=dict)),
                ("is_marked", models.BooleanField(default=False)),
                ("is_erased", models.BooleanField(default=False)),
                ("used_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField(
            model_name="process",
            name="started_at",
            field=models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
        ),
        migrations.AddField(
            model_name="pull",
            name="is_by_date",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="answered_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="arrivals",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="error",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="interruptions",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="moved_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="not_before",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="tries",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="pullitem",
            name="state",
            field=models.CharField(
                choices=[
                    ("failed", "Failed"),
                    ("unknown", "Unknown to the node"),
                    ("incomplete", "List may be incomplete"),
                    ("no_chest", "No chest X-ray"),
                    ("asked", "To look up"),
                    ("found", "To fetch"),
                    ("fetched", "Fetched"),
                ],
                default="asked",
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="pullitem",
            index=models.Index(fields=["pull", "state", "tries", "id"], name="pull_items_in_order"),
        ),
        migrations.AddIndex(
            model_name="pullitem",
            index=models.Index(
                condition=models.Q(("answered_at__isnull", False), ("state", "found")),
                fields=["pull", "id"],
                name="pull_items_to_judge",
            ),
        ),
    ]
