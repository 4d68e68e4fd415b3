"""Adds radiology reports, their labels and spot checks, and the weekly figures against them."""

import uuid

import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import classifier.models.radiology


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0023_drop_single_targets"),
    ]

    operations = [
        migrations.CreateModel(
            name="CaseReport",
            fields=[
                (
                    "case",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="reported",
                        serialize=False,
                        to="classifier.case",
                    ),
                ),
                ("written_at", models.DateTimeField()),
                ("labels", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="DiscardedReport",
            fields=[
                ("digest", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("discarded_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="LabelCorrection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "label",
                    models.CharField(
                        blank=True,
                        choices=[("present", "Present"), ("absent", "Absent"), ("uncertain", "Uncertain")],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="PhraseList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(choices=[("finding", "Finding"), ("cue", "Cue")], max_length=8)),
                ("name", models.CharField(max_length=40)),
                ("phrases", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="RadiologyReport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("digest", models.CharField(max_length=32, unique=True)),
                ("wording", models.CharField(blank=True, max_length=16)),
                (
                    "route",
                    models.CharField(
                        choices=[("hl7", "HL7"), ("api", "API"), ("dicom", "DICOM"), ("sheet", "Sheet")],
                        max_length=8,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("preliminary", "preliminary"),
                            ("final", "final"),
                            ("corrected", "corrected"),
                            ("addendum", "addendum"),
                            ("withdrawn", "withdrawn"),
                        ],
                        max_length=16,
                    ),
                ),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("issued_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("accessions", models.JSONField(default=list)),
                ("study_uids", models.JSONField(default=list)),
                ("patient_ids", models.JSONField(default=list)),
                (
                    "match",
                    models.CharField(
                        choices=[
                            ("matched", "Matched to an image"),
                            ("waiting", "Waiting for its image"),
                            ("other_patient", "Not matched, because the patient id disagrees"),
                            ("several_patients", "Not matched, because it fits several patients"),
                            ("repeat", "Already received"),
                            ("preliminary", "Discarded as preliminary"),
                            ("other_examination", "Discarded as not a chest X-ray"),
                            ("no_identifier", "Discarded for lack of an accession number or study UID"),
                            ("expired", "Discarded after 14 days without a match"),
                            ("pdf", "Unreadable, because the body is a PDF"),
                            ("other_format", "Unreadable, because the body is not text"),
                            ("damaged", "Unreadable, because the body is damaged"),
                            ("empty", "Unreadable, because there is no text"),
                            ("too_long", "Unreadable, because the text is too long"),
                            ("not_a_report", "Ignored, because the message holds no report"),
                            ("malformed", "Refused as malformed"),
                            ("too_large", "Refused as too large"),
                        ],
                        default="waiting",
                        max_length=20,
                    ),
                ),
                ("unmatched_since", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                ("rules", models.CharField(blank=True, db_index=True, max_length=32)),
                ("extracted", models.JSONField(default=dict)),
                ("sentences", models.JSONField(default=dict)),
                ("is_addendum", models.BooleanField(default=False)),
                ("place", models.FloatField(db_index=True, default=classifier.models.radiology.random_place)),
                (
                    "unreadable",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("matched", "Matched to an image"),
                            ("waiting", "Waiting for its image"),
                            ("other_patient", "Not matched, because the patient id disagrees"),
                            ("several_patients", "Not matched, because it fits several patients"),
                            ("repeat", "Already received"),
                            ("preliminary", "Discarded as preliminary"),
                            ("other_examination", "Discarded as not a chest X-ray"),
                            ("no_identifier", "Discarded for lack of an accession number or study UID"),
                            ("expired", "Discarded after 14 days without a match"),
                            ("pdf", "Unreadable, because the body is a PDF"),
                            ("other_format", "Unreadable, because the body is not text"),
                            ("damaged", "Unreadable, because the body is damaged"),
                            ("empty", "Unreadable, because there is no text"),
                            ("too_long", "Unreadable, because the text is too long"),
                            ("not_a_report", "Ignored, because the message holds no report"),
                            ("malformed", "Refused as malformed"),
                            ("too_large", "Refused as too large"),
                        ],
                        max_length=20,
                    ),
                ),
                ("text_removed", models.BooleanField(default=False)),
                ("text", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="ReportedWeek",
            fields=[
                ("week", models.DateField(primary_key=True, serialize=False)),
                ("outcomes", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="ReportKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(db_index=True, max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="ReportTally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "route",
                    models.CharField(
                        choices=[("hl7", "HL7"), ("api", "API"), ("dicom", "DICOM"), ("sheet", "Sheet")],
                        max_length=8,
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("matched", "Matched to an image"),
                            ("waiting", "Waiting for its image"),
                            ("other_patient", "Not matched, because the patient id disagrees"),
                            ("several_patients", "Not matched, because it fits several patients"),
                            ("repeat", "Already received"),
                            ("preliminary", "Discarded as preliminary"),
                            ("other_examination", "Discarded as not a chest X-ray"),
                            ("no_identifier", "Discarded for lack of an accession number or study UID"),
                            ("expired", "Discarded after 14 days without a match"),
                            ("pdf", "Unreadable, because the body is a PDF"),
                            ("other_format", "Unreadable, because the body is not text"),
                            ("damaged", "Unreadable, because the body is damaged"),
                            ("empty", "Unreadable, because there is no text"),
                            ("too_long", "Unreadable, because the text is too long"),
                            ("not_a_report", "Ignored, because the message holds no report"),
                            ("malformed", "Refused as malformed"),
                            ("too_large", "Refused as too large"),
                        ],
                        max_length=20,
                    ),
                ),
                ("count", models.PositiveBigIntegerField(default=0)),
                ("last_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="SpotCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("drawn_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("checked_at", models.DateTimeField(null=True)),
                ("extracted", models.JSONField(default=dict)),
                ("checked", models.JSONField(default=dict)),
            ],
        ),
        migrations.AddField(
            model_name="alert",
            name="fall",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="labelsheet",
            name="of_radiology_reports",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="labelsheet",
            name="packed_table",
            field=models.BinaryField(default=b""),
        ),
        migrations.AddField(
            model_name="labelsheet",
            name="report_outcomes",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="read",
            name="from_disagreements",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="readingsession",
            name="on_disagreements",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="trainingjob",
            name="use_reports",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="agreement",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="device",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="reports",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="sensitivity",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="specificity",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="uncertain_reports",
            field=models.PositiveIntegerField(default=0, null=True),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(
                choices=[
                    ("drift", "A device's images have changed"),
                    ("new_device", "A new device is unlike the rest"),
                    ("agreement", "Agreement with confirmed labels has fallen"),
                    ("report_agreement", "Agreement with radiology reports has fallen"),
                    ("peer_silent", "A DICOM node has stopped sending"),
                    ("deliveries", "Deliveries are backing up"),
                    ("refused", "Deliveries have been refused"),
                    ("queue", "Images are waiting to be scored"),
                    ("process", "A process is not running"),
                    ("disk", "Disk space is low"),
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
                    ("preloaded", "Loaded an image ahead, without showing it"),
                    ("downloaded", "Downloaded"),
                    ("revealed", "Asked to see the result"),
                    ("read", "Read"),
                    ("undid", "Undid a read"),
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
        migrations.AlterField(
            model_name="process",
            name="part",
            field=models.CharField(
                choices=[
                    ("web", "web server"),
                    ("sweep", "sweep"),
                    ("receiver", "DICOM receiver"),
                    ("hl7", "HL7 receiver"),
                    ("worker", "worker"),
                ],
                max_length=8,
            ),
        ),
        migrations.AlterField(
            model_name="validation",
            name="reference",
            field=models.CharField(
                choices=[
                    ("readers", "Its own readers"),
                    ("import", "Imported labels"),
                    ("confirmed", "Confirmed labels, from any source"),
                    ("pcr", "PCR"),
                    ("report", "Radiology reports"),
                ],
                default="readers",
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                django.db.models.functions.text.Upper("accession"), name="by_accession_in_capitals"
            ),
        ),
        migrations.AddIndex(
            model_name="read",
            index=models.Index(
                condition=models.Q(("from_disagreements", True)), fields=["case"], name="chosen_reads"
            ),
        ),
        migrations.AddField(
            model_name="labelcorrection",
            name="finding",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="classifier.finding",
            ),
        ),
        migrations.AddField(
            model_name="labelcorrection",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="phraselist",
            constraint=models.UniqueConstraint(fields=("kind", "name"), name="one_phrase_list"),
        ),
        migrations.AddField(
            model_name="radiologyreport",
            name="cases",
            field=models.ManyToManyField(related_name="radiology_reports", to="classifier.case"),
        ),
        migrations.AddField(
            model_name="radiologyreport",
            name="senders",
            field=models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="labelcorrection",
            name="report",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="corrections",
                to="classifier.radiologyreport",
            ),
        ),
        migrations.AddField(
            model_name="casereport",
            name="report",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="current_for",
                to="classifier.radiologyreport",
            ),
        ),
        migrations.AddField(
            model_name="reportkey",
            name="report",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="keys",
                to="classifier.radiologyreport",
            ),
        ),
        migrations.AddConstraint(
            model_name="reporttally",
            constraint=models.UniqueConstraint(fields=("route", "outcome"), name="one_report_tally"),
        ),
        migrations.AddField(
            model_name="spotcheck",
            name="report",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="spot_check",
                to="classifier.radiologyreport",
            ),
        ),
        migrations.AddField(
            model_name="spotcheck",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddIndex(
            model_name="radiologyreport",
            index=models.Index(
                condition=models.Q(("unmatched_since__isnull", False)),
                fields=["unmatched_since"],
                name="unmatched_reports",
            ),
        ),
        migrations.AddIndex(
            model_name="radiologyreport",
            index=models.Index(
                condition=models.Q(("text_removed", False)), fields=["received_at"], name="reports_with_text"
            ),
        ),
    ]
