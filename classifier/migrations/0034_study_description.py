"""Keeps the study description of an image whose file name is only a UID."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0033_objections"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="description",
            field=models.CharField(blank=True, db_default="", max_length=128),
        ),
    ]
