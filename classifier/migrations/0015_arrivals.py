"""Adds what an upload's header said, corrections, and deliveries that answer an upload."""

from importlib import import_module

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import classifier.models.fields

changes = import_module("classifier.migrations.0014_changes")


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0014_changes"),
    ]

    operations = [
        # SQLite would drop the triggers when it rebuilds the table. Migration 0017 adds them again.
        migrations.RunPython(changes.unwatch, changes.add_triggers),
        migrations.CreateModel(
            name="Correction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("corrected", "Corrected"),
                            ("resolved", "Resolved"),
                            ("merged", "Merged"),
                            ("split", "Split"),
                        ],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("whole_study", models.BooleanField(default=True)),
                ("facts", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Departure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("case", models.UUIDField(db_index=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="delivery",
            name="delivered_once",
        ),
        migrations.RemoveConstraint(
            model_name="delivery",
            name="a_delivery_has_a_destination",
        ),
        migrations.AddField(
            model_name="alert",
            name="upload",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="alerts",
                to="classifier.upload",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="folded_patient_id",
            field=classifier.models.fields.FoldedField(
                blank=True, db_index=True, editable=False, of=("patient_id",)
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="original_unwanted",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="case",
            name="patient_unclear",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="delivery",
            name="kind",
            field=models.CharField(
                blank=True, choices=[("report", "Structured report"), ("capture", "Heat map")], max_length=8
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="sent_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="delivery",
            name="upload",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="deliveries",
                to="classifier.upload",
            ),
        ),
        migrations.AddField(
            model_name="peer",
            name="paused",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="peer",
            name="results_to",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="routed_here",
                to="classifier.peer",
                verbose_name="send them to",
            ),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="birth_key",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="pullitem",
            name="patient_id_key",
            field=models.CharField(blank=True, db_index=True, max_length=16),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="restored_change",
            field=models.BigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="upload",
            name="age",
            field=models.PositiveSmallIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="birth_key",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="upload",
            name="device",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="folded_header_id",
            field=classifier.models.fields.FoldedField(
                blank=True, db_index=True, editable=False, of=("header_patient_id",)
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="folded_patient_id",
            field=classifier.models.fields.FoldedField(
                blank=True, db_index=True, editable=False, of=("patient_id",)
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="header_accession",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="header_patient_id",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="image_kind",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="upload",
            name="issuer",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="name_keys",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="upload",
            name="route",
            field=models.CharField(
                blank=True,
                choices=[
                    ("browser", "Browser"),
                    ("api", "Api"),
                    ("command", "Command"),
                    ("live", "Live"),
                    ("pull", "Pull"),
                ],
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="same_patient",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="upload",
            name="series_uid",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="upload",
            name="sex",
            field=models.CharField(blank=True, max_length=1),
        ),
        migrations.AddField(
            model_name="upload",
            name="shows_case",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="sop_uid",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="upload",
            name="study_date",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="study_time",
            field=models.TimeField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="study_uid",
            field=models.CharField(blank=True, db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name="upload",
            name="view",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="webhook",
            name="paused",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="alert",
            name="ending",
            field=models.CharField(
                blank=True,
                choices=[
                    ("accepted", "Accepted as the new normal"),
                    ("mended", "Fixed"),
                    ("cleared", "Over"),
                ],
                max_length=8,
            ),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(
                choices=[
                    ("drift", "A device's films have changed"),
                    ("new_device", "A new device is unlike the rest"),
                    ("agreement", "Agreement with confirmed labels has fallen"),
                    ("peer_silent", "A peer has fallen silent"),
                    ("deliveries", "Deliveries are backing up"),
                    ("queue", "Films are waiting"),
                    ("misfiled", "A result was sent to the wrong record"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="auditevent",
            name="action",
            field=models.CharField(
                choices=[
                    ("signed_in", "Signed in"),
                    ("refused_sign_in", "Was refused a sign-in"),
                    ("uploaded", "Uploaded"),
                    ("viewed", "Viewed"),
                    ("downloaded", "Downloaded"),
                    ("revealed", "Asked to see the result"),
                    ("read", "Read"),
                    ("undid", "Undid a read"),
                    ("released", "Released"),
                    ("retried", "Retried"),
                    ("imported", "Imported a label, PCR or score"),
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
        migrations.AlterField(
            model_name="case",
            name="sop_uid",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="status",
            field=models.CharField(
                choices=[
                    ("awaiting", "Awaiting"),
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("held", "Held"),
                    ("done", "Done"),
                    ("failed", "Failed"),
                    ("discarded", "Discarded"),
                ],
                default="queued",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="peer",
            name="sends",
            field=models.CharField(
                choices=[
                    ("nothing", "Nothing"),
                    ("abnormal", "Only abnormal results"),
                    ("all", "All results"),
                ],
                default="nothing",
                max_length=8,
                verbose_name="results to send",
            ),
        ),
        migrations.AlterField(
            model_name="upload",
            name="patient_id",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("original_unwanted", True)), fields=["id"], name="original_unwanted"
            ),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(
                condition=models.Q(("shows_case", False)), fields=["case"], name="case_not_shown"
            ),
        ),
        migrations.AlterConstraint(
            model_name="peer",
            name="one_peer_an_address",
            constraint=models.UniqueConstraint(
                fields=("aet", "host"),
                name="one_peer_an_address",
                violation_error_message="Another DICOM node has this AE title and host.",
            ),
        ),
        migrations.AddField(
            model_name="correction",
            name="uploads",
            field=models.ManyToManyField(related_name="corrections", to="classifier.upload"),
        ),
        migrations.AddField(
            model_name="correction",
            name="user",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="departure",
            name="peer",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="classifier.peer"
            ),
        ),
        migrations.AddField(
            model_name="departure",
            name="user",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
    ]
