"""Renames the two models that list a validation's cases."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("classifier", "0031_triage_index")]

    operations = [
        migrations.RenameModel("Member", "CohortCase"),
        migrations.RenameModel("RemovedMember", "RemovedCase"),
    ]
