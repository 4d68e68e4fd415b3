"""Adds the kind and title of a model version, and scores that have no number."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0024_radiology_reports"),
    ]

    operations = [
        migrations.AddField(
            model_name="modelversion",
            name="kind_code",
            field=models.CharField(default="vgg16", max_length=32),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="shadow",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="title",
            field=models.CharField(blank=True, max_length=120),
        ),
        migrations.AddField(
            model_name="score",
            name="answer",
            field=models.CharField(
                blank=True,
                choices=[
                    ("present", "Present"),
                    ("suspected", "Suspected"),
                    ("absent", "Absent"),
                    ("unmentioned", "Not mentioned"),
                    ("failed", "Failed"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="score",
            name="detail",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AlterField(
            model_name="modelversion",
            name="origin",
            field=models.CharField(
                choices=[
                    ("shipped", "Shipped with CXRweb"),
                    ("installed", "Installed by command"),
                    ("trained", "Trained at this site"),
                    ("operating_point", "An operating point"),
                    ("imported", "Imported scores"),
                    ("received", "Results received from a vendor"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="score",
            name="positive",
            field=models.BooleanField(null=True),
        ),
        migrations.AlterField(
            model_name="score",
            name="value",
            field=models.FloatField(null=True),
        ),
    ]
