import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import classifier.models.fields


class Migration(migrations.Migration):
    dependencies = [("classifier", "0002_renames")]

    operations = [
        migrations.CreateModel(
            name="Backfill",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=8,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("not_before", models.DateTimeField(null=True)),
                ("attempts", models.SmallIntegerField(default=0)),
                ("claim", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("after", models.BigIntegerField()),
                ("last", models.BigIntegerField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Copy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("sha256", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("sop_uid", models.CharField(blank=True, db_index=True, max_length=64)),
                ("pixel_hash", models.CharField(blank=True, db_index=True, max_length=64)),
                ("original_removed", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Patient",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("kept_apart", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Reference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[("reading", "Reading"), ("import", "Import"), ("pcr", "Pcr")], max_length=16
                    ),
                ),
                ("label", models.CharField(max_length=16)),
                (
                    "confirmed_by",
                    models.CharField(
                        choices=[
                            ("read", "one read"),
                            ("agreement", "two readers' agreement"),
                            ("adjudication", "adjudication"),
                            ("import", "an import"),
                        ],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("superseded_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Search",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=16, unique=True)),
                ("text", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.CharField(blank=True, db_index=True, max_length=64)),
                ("accession", models.CharField(blank=True, max_length=128)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="read",
            name="one_current_answer_a_reviewer",
        ),
        migrations.AddField(
            model_name="case",
            name="birth_key",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="case",
            name="conflicts_with",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="conflicts",
                to="classifier.case",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="folded_ids",
            field=classifier.models.fields.FoldedField(
                blank=True, editable=False, of=("patient_id", "accession")
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="identified",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="case",
            name="issuer",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="case",
            name="original_removed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="case",
            name="pixel_hash",
            field=models.CharField(blank=True, db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name="case",
            name="series_uid",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="case",
            name="sop_uid",
            field=models.CharField(blank=True, db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name="case",
            name="study_time",
            field=models.TimeField(null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="study_uid",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="keep_originals_days",
            field=models.PositiveSmallIntegerField(
                blank=True,
                null=True,
                validators=[django.core.validators.MinValueValidator(1)],
                verbose_name="days to keep originals",
            ),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="log_holds_erased",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="trainingjob",
            name="not_before",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="accession",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="folded_ids",
            field=classifier.models.fields.FoldedField(
                blank=True, editable=False, of=("patient_id", "accession")
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="folded_path",
            field=classifier.models.fields.FoldedField(blank=True, editable=False, of=("path",)),
        ),
        migrations.AddField(
            model_name="upload",
            name="patient_id",
            field=models.CharField(blank=True, db_index=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="site",
            field=models.CharField(blank=True, max_length=128),
        ),
        migrations.AddField(
            model_name="upload",
            name="tagged_id_key",
            field=models.CharField(blank=True, db_index=True, max_length=16),
        ),
        migrations.AlterField(
            model_name="auditevent",
            name="action",
            field=models.CharField(
                choices=[
                    ("signed_in", "Signed in"),
                    ("uploaded", "Uploaded"),
                    ("viewed", "Viewed"),
                    ("downloaded", "Downloaded the original"),
                    ("revealed", "Asked to see the result"),
                    ("read", "Read"),
                    ("undid", "Undid a read"),
                    ("released", "Released"),
                    ("retried", "Retried"),
                    ("imported", "Imported a label or PCR"),
                    ("exported", "Exported"),
                    ("froze", "Froze a report"),
                    ("corrected", "Corrected the patient id, accession or site"),
                    ("joined", "Joined a copy"),
                    ("merged", "Merged patients"),
                    ("split", "Split a patient"),
                    ("removed_original", "Removed the original"),
                    ("erased", "Erased"),
                    ("changed_user", "Changed an account"),
                    ("changed_settings", "Changed the settings"),
                    ("changed_model", "Changed a model"),
                    ("backed_up", "Took a backup"),
                ],
                max_length=24,
            ),
        ),
        migrations.AlterField(
            model_name="readingsession",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reading_sessions",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.UniqueConstraint(fields=("session", "case"), name="assigned_once"),
        ),
        migrations.AddConstraint(
            model_name="readingsession",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("user",), name="one_open_session"
            ),
        ),
        migrations.AddField(
            model_name="backfill",
            name="version",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="backfills",
                to="classifier.modelversion",
            ),
        ),
        migrations.AddField(
            model_name="copy",
            name="case",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="copies", to="classifier.case"
            ),
        ),
        migrations.AddField(
            model_name="reference",
            name="case",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="references", to="classifier.case"
            ),
        ),
        migrations.AddField(
            model_name="reference",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="search",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="searches",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="patient",
            field=classifier.models.fields.KeyedForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="studies", to="classifier.patient"
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="study",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="cases",
                to="classifier.study",
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(condition=models.Q(("identified", False)), fields=["id"], name="unidentified"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("original_removed", False)), fields=["created_at"], name="with_original"
            ),
        ),
        migrations.AddConstraint(
            model_name="reference",
            constraint=models.UniqueConstraint(
                condition=models.Q(("superseded_at", None)),
                fields=("case", "source"),
                name="one_reference_a_source",
            ),
        ),
        migrations.AddConstraint(
            model_name="study",
            constraint=models.UniqueConstraint(fields=("patient", "uid", "accession"), name="one_study"),
        ),
    ]
