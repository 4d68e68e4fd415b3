"""Adds findings, scores, locked references, frozen exports and the "Read blind" switch."""

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import classifier.models.validations


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0020_pull_outcomes"),
    ]

    operations = [
        migrations.CreateModel(
            name="CaseFinding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "confirmed_label",
                    models.CharField(
                        blank=True,
                        choices=[("present", "Present"), ("absent", "Absent"), ("unreadable", "Unreadable")],
                        max_length=16,
                    ),
                ),
                (
                    "confirmed_by",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("read", "one read"),
                            ("agreement", "two readers' agreement"),
                            ("adjudication", "adjudication"),
                            ("import", "an import"),
                        ],
                        max_length=16,
                    ),
                ),
                ("confirmed_since", models.DateTimeField(null=True)),
                (
                    "blind_label",
                    models.CharField(
                        blank=True,
                        choices=[("present", "Present"), ("absent", "Absent"), ("unreadable", "Unreadable")],
                        max_length=16,
                    ),
                ),
                (
                    "first_blind_answer",
                    models.CharField(
                        blank=True,
                        choices=[("present", "Present"), ("absent", "Absent"), ("unreadable", "Unreadable")],
                        max_length=16,
                    ),
                ),
                (
                    "second_blind_answer",
                    models.CharField(
                        blank=True,
                        choices=[("present", "Present"), ("absent", "Absent"), ("unreadable", "Unreadable")],
                        max_length=16,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "code",
                    models.CharField(
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-z][a-z0-9_]*\\Z",
                                "Use lower-case letters, digits and underscores, and start with a letter.",
                            )
                        ],
                    ),
                ),
                ("name", models.CharField(max_length=60)),
                ("snomed_code", models.CharField(blank=True, max_length=18, verbose_name="SNOMED CT code")),
                ("radlex_code", models.CharField(blank=True, max_length=18, verbose_name="RadLex code")),
                ("routine", models.BooleanField(default=False, verbose_name="ask in routine reading")),
                ("position", models.PositiveIntegerField(default=0, editable=False)),
            ],
            options={
                "ordering": ["position", "code"],
            },
        ),
        migrations.CreateModel(
            name="FrozenExport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("header", models.TextField()),
                ("cases", models.PositiveIntegerField()),
                ("sha256", models.CharField(max_length=64)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="FrozenRows",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="RemovedMember",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("case", models.UUIDField()),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("erased", "Erased"),
                            ("duplicate", "Found to be a copy of another image in the cohort"),
                        ],
                        max_length=16,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Score",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("value", models.FloatField()),
                ("positive", models.BooleanField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="reference",
            name="one_reference_a_source",
        ),
        migrations.AddField(
            model_name="labelsheet",
            name="previewed",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="member",
            name="reference",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="thresholds",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="read",
            name="findings",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="report",
            name="seen_by",
            field=models.ManyToManyField(related_name="seen_reports", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="user",
            name="reads_blind",
            field=models.BooleanField(default=True, verbose_name="read blind"),
        ),
        migrations.AddField(
            model_name="validation",
            name="imports_until",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="validation",
            name="targets",
            field=models.JSONField(default=classifier.models.validations.default_targets),
        ),
        migrations.AddField(
            model_name="validationread",
            name="findings",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="weeklytally",
            name="scored",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="amendment",
            name="user",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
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
            model_name="keptheadline",
            name="target",
            field=models.CharField(max_length=32, primary_key=True, serialize=False),
        ),
        migrations.AlterField(
            model_name="read",
            name="label",
            field=models.CharField(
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
        migrations.AlterField(
            model_name="validation",
            name="reads_required",
            field=models.PositiveSmallIntegerField(
                default=1,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(5),
                ],
                verbose_name="reads per image",
            ),
        ),
        migrations.AlterField(
            model_name="validationread",
            name="label",
            field=models.CharField(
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
        migrations.AddField(
            model_name="casefinding",
            name="case",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="findings",
                to="classifier.case",
            ),
        ),
        migrations.AddConstraint(
            model_name="finding",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                name="one_finding_a_name",
                violation_error_message="That name is taken.",
            ),
        ),
        migrations.AddField(
            model_name="casefinding",
            name="finding",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="classifier.finding",
            ),
        ),
        migrations.AddField(
            model_name="reference",
            name="finding",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="classifier.finding",
            ),
        ),
        migrations.AddConstraint(
            model_name="reference",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finding", None), ("superseded_at", None)),
                fields=("case", "source"),
                name="one_reference_a_source",
            ),
        ),
        migrations.AddConstraint(
            model_name="reference",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finding__isnull", False), ("superseded_at", None)),
                fields=("case", "source", "finding"),
                name="one_reference_a_finding",
            ),
        ),
        migrations.AddField(
            model_name="report",
            name="export",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="report",
                to="classifier.frozenexport",
            ),
        ),
        migrations.AddField(
            model_name="frozenrows",
            name="case",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="frozen_rows", to="classifier.case"
            ),
        ),
        migrations.AddField(
            model_name="frozenrows",
            name="export",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="rows", to="classifier.frozenexport"
            ),
        ),
        migrations.AddField(
            model_name="removedmember",
            name="validation",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="removed_members",
                to="classifier.validation",
            ),
        ),
        migrations.AddField(
            model_name="score",
            name="case",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="scores",
                to="classifier.case",
            ),
        ),
        migrations.AddField(
            model_name="score",
            name="finding",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="classifier.finding",
            ),
        ),
        migrations.AddField(
            model_name="score",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="scores",
                to="classifier.modelversion",
            ),
        ),
        migrations.AddConstraint(
            model_name="casefinding",
            constraint=models.UniqueConstraint(fields=("case", "finding"), name="one_summary_a_finding"),
        ),
        migrations.AddConstraint(
            model_name="score",
            constraint=models.UniqueConstraint(
                fields=("case", "version", "finding"), name="one_score_a_finding"
            ),
        ),
        migrations.CreateModel(
            name="FindingExposure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                (
                    "finding",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="classifier.finding",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "finding"), name="one_exposure_a_finding")
                ],
            },
        ),
        migrations.AddField(
            model_name="frozenexport",
            name="findings",
            field=models.ManyToManyField(related_name="+", to="classifier.finding"),
        ),
        migrations.AddField(
            model_name="frozenrows",
            name="has_result",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="member",
            name="left_out",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="member",
            name="patient_key",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="validation",
            name="model_findings",
            field=models.JSONField(default=dict, editable=False),
        ),
    ]
