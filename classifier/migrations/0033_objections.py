"""Adds clinicians' disagreements with a result."""

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0032_cohort_cases"),
    ]

    operations = [
        migrations.AlterField(
            model_name="auditevent",
            name="action",
            field=models.CharField(
                choices=[
                    ("signed_in", "Signed in"),
                    ("refused_sign_in", "Was refused a sign-in"),
                    ("uploaded", "Uploaded"),
                    ("viewed", "Viewed"),
                    ("preloaded", "Loaded an image ahead, without showing it"),
                    ("downloaded", "Downloaded"),
                    ("revealed", "Asked to see the result"),
                    ("read", "Read"),
                    ("undid", "Undid a read"),
                    ("disagreed", "Disagreed with the result"),
                    ("released", "Released"),
                    ("retried", "Retried"),
                    ("imported", "Imported a label, PCR or score"),
                    ("imported_reports", "Imported radiology reports"),
                    ("corrected_label", "Corrected a label from a radiology report"),
                    ("checked_report", "Spot-checked a radiology report"),
                    ("exported", "Exported"),
                    ("froze", "Froze a report"),
                    ("withdrew", "Withdrew a report"),
                    ("changed_validation", "Changed a validation"),
                    ("corrected", "Corrected the patient id, accession or site"),
                    ("joined", "Joined a copy"),
                    ("merged", "Merged patients"),
                    ("split", "Split a patient"),
                    ("removed_original", "Removed the original"),
                    ("erased", "Erased"),
                    ("changed_user", "Changed an account"),
                    ("changed_settings", "Changed the settings"),
                    ("changed_model", "Changed a model"),
                    ("changed_connection", "Changed a connection"),
                    ("pulled", "Pulled from a DICOM node"),
                    ("sent", "Sent the result to a DICOM node"),
                    ("ended_alert", "Ended an alert"),
                    ("backed_up", "Took a backup"),
                ],
                max_length=24,
            ),
        ),
        migrations.CreateModel(
            name="Objection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason", models.TextField(blank=True, max_length=2000)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "seen_label",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("normal", "Normal"),
                            ("pneumonia", "Other pneumonia"),
                            ("covid19", "COVID-19"),
                            ("other_finding", "Other finding"),
                            ("unreadable", "Unreadable"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="objections",
                        to="classifier.case",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="objections",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(fields=("case", "user"), name="one_objection_a_user")
                ],
            },
        ),
    ]
