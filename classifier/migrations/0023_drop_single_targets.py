"""Removes the columns whose values the previous migration has moved."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("classifier", "0022_fill_findings")]

    operations = [
        migrations.RemoveField(
            model_name="member",
            name="label",
        ),
        migrations.RemoveField(
            model_name="modelversion",
            name="target",
        ),
        migrations.RemoveField(
            model_name="modelversion",
            name="threshold",
        ),
        migrations.RemoveField(
            model_name="validation",
            name="target",
        ),
    ]
