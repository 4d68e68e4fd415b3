"""Adds an index that finds the unconfirmed cases whose results a blind reviewer may see."""

from django.db import migrations, models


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
    ]
