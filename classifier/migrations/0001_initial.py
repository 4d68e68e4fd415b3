import uuid

import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import classifier.models.cases
import classifier.models.operations


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Case",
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
                ("is_sample", models.BooleanField(default=False)),
                ("credit", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("scored", "Scored"),
                            ("held", "Held"),
                            ("refused", "Refused"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=8,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("released", models.BooleanField(default=False)),
                ("priority", models.SmallIntegerField(choices=[(0, "Single"), (1, "Bulk")], default=0)),
                ("not_before", models.DateTimeField(null=True)),
                ("attempts", models.SmallIntegerField(default=0)),
                ("claim", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("patient_id", models.CharField(blank=True, db_index=True, max_length=128)),
                ("accession", models.CharField(blank=True, db_index=True, max_length=128)),
                ("site", models.CharField(blank=True, db_index=True, max_length=128)),
                ("device", models.CharField(blank=True, db_index=True, max_length=128)),
                ("view", models.CharField(blank=True, db_index=True, max_length=128)),
                ("sex", models.CharField(blank=True, max_length=1)),
                ("age", models.PositiveSmallIntegerField(null=True)),
                ("study_date", models.DateField(null=True)),
                ("date", models.DateField(default=django.utils.timezone.localdate)),
                ("patient_key", models.BigIntegerField(db_index=True)),
                ("width", models.PositiveIntegerField(null=True)),
                ("height", models.PositiveIntegerField(null=True)),
                ("fingerprint", models.CharField(blank=True, max_length=16)),
                (
                    "confirmed_label",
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
                ("first_confirmed_at", models.DateTimeField(null=True)),
                (
                    "blind_label",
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
                    "first_blind_answer",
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
                    "second_blind_answer",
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
                ("disputed", models.BooleanField(default=False)),
                ("readers", models.SmallIntegerField(default=0)),
                ("reads_required", models.SmallIntegerField(null=True)),
                (
                    "pcr",
                    models.CharField(
                        blank=True, choices=[("positive", "Positive"), ("negative", "Negative")], max_length=8
                    ),
                ),
                ("shuffle", models.BigIntegerField(default=classifier.models.cases.random_shuffle)),
            ],
        ),
        migrations.CreateModel(
            name="Prediction",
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
                        choices=[
                            ("normal", "Normal"),
                            ("pneumonia", "Other pneumonia"),
                            ("covid19", "COVID-19"),
                        ],
                        max_length=16,
                    ),
                ),
                ("p_normal", models.FloatField()),
                ("p_pneumonia", models.FloatField()),
                ("p_covid19", models.FloatField()),
                ("uncertain", models.BooleanField()),
                ("doubt", models.TextField(blank=True)),
                ("engine", models.CharField(max_length=40)),
                ("decode_ms", models.PositiveIntegerField(default=0)),
                ("score_ms", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "case",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="predictions",
                        to="classifier.case",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PendingRemoval",
            fields=[
                ("folder", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("node", models.CharField(max_length=300)),
                ("pid", models.PositiveIntegerField()),
                ("scores", models.BooleanField(default=True)),
                ("engine", models.CharField(blank=True, max_length=40)),
                ("model", models.CharField(blank=True, max_length=120)),
                ("problem", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "ordering": ["node", "pid"],
            },
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("clinician", "Clinician"), ("reviewer", "Reviewer"), ("admin", "Admin")],
                        default="clinician",
                        max_length=16,
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("figures_seen_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "ordering": ["username"],
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("username"),
                        name="one_user_a_name",
                        violation_error_message="That username is taken.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("digest", models.CharField(max_length=128, primary_key=True, serialize=False)),
                ("token_key", models.CharField(db_index=True, max_length=25)),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("expiry", models.DateTimeField(blank=True, null=True)),
                ("name", models.CharField(max_length=80)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="auth_token_set",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AuditEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "action",
                    models.CharField(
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
                            ("erased", "Erased"),
                            ("changed_user", "Changed an account"),
                            ("changed_settings", "Changed the settings"),
                            ("changed_model", "Changed a model"),
                            ("backed_up", "Took a backup"),
                        ],
                        max_length=24,
                    ),
                ),
                ("case", models.UUIDField(db_index=True, null=True)),
                ("model", models.CharField(blank=True, db_index=True, max_length=120)),
                ("detail", models.TextField(blank=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expected", models.PositiveIntegerField(default=0)),
                ("blind", models.BooleanField(default=False)),
                ("site", models.CharField(blank=True, max_length=128)),
                ("of_samples", models.BooleanField(default=False)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="batches",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="LabelSheet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("rows", models.JSONField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ModelVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=120, unique=True)),
                ("checksum", models.CharField(max_length=64, unique=True)),
                ("manifest", models.JSONField()),
                ("file_names", models.JSONField()),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("shipped", "Shipped with CXRweb"),
                            ("installed", "Installed by command"),
                            ("trained", "Trained at this site"),
                        ],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("active", models.BooleanField(default=False)),
                ("activated_at", models.DateTimeField(null=True)),
                ("backfill_cursor", models.BigIntegerField(null=True)),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="classifier.modelversion",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Overlay",
            fields=[
                (
                    "prediction",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="overlay",
                        serialize=False,
                        to="classifier.prediction",
                    ),
                ),
                ("heat_map", models.JSONField()),
                ("heat_box", models.JSONField()),
                ("outline", models.JSONField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="prediction",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="predictions",
                to="classifier.modelversion",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="result",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="shown_on",
                to="classifier.prediction",
            ),
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("title", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("body", models.TextField()),
                ("figures", models.JSONField()),
                ("unconfirmed_cases", models.ManyToManyField(related_name="reports", to="classifier.case")),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="SiteSettings",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "reads_required",
                    models.SmallIntegerField(
                        choices=[(1, "One"), (2, "Two")], default=1, verbose_name="reads a case"
                    ),
                ),
                (
                    "pseudonym_salt",
                    models.CharField(
                        default=classifier.models.operations.random_salt, editable=False, max_length=64
                    ),
                ),
            ],
            options={
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_site")],
            },
        ),
        migrations.CreateModel(
            name="Sitting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sittings",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Read",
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
                        choices=[("read", "Read"), ("adjudication", "Adjudication"), ("import", "Import")],
                        default="read",
                        max_length=16,
                    ),
                ),
                (
                    "label",
                    models.CharField(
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
                ("note", models.TextField(blank=True, max_length=2000)),
                ("blind", models.BooleanField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("superseded_at", models.DateTimeField(null=True)),
                ("undone", models.BooleanField(default=False)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reads",
                        to="classifier.case",
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reads",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "sitting",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="reads",
                        to="classifier.sitting",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Assignment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("until", models.DateTimeField()),
                ("skipped", models.BooleanField(default=False)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assignments",
                        to="classifier.case",
                    ),
                ),
                (
                    "sitting",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assignments",
                        to="classifier.sitting",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="TrainedFilm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fingerprint", models.CharField(db_index=True, max_length=16)),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trained_films",
                        to="classifier.modelversion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TrainedPatient",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("patient_key", models.BigIntegerField()),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trained_patients",
                        to="classifier.modelversion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TrainingJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                ("stage", models.CharField(blank=True, max_length=80)),
                ("progress", models.FloatField(default=0)),
                ("attempts", models.SmallIntegerField(default=0)),
                ("claim", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                (
                    "candidate",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="classifier.modelversion",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="classifier.modelversion",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.CharField(max_length=500)),
                ("match_name", models.CharField(db_index=True, max_length=500)),
                ("sha256", models.CharField(blank=True, max_length=64)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("new", "New"),
                            ("duplicate", "Duplicate"),
                            ("refused", "Refused"),
                            ("skipped", "Skipped"),
                        ],
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "batch",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
                        to="classifier.batch",
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
                        to="classifier.case",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="uploads",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Exposure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exposures",
                        to="classifier.case",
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
                "constraints": [models.UniqueConstraint(fields=("user", "case"), name="exposed_once")],
            },
        ),
        migrations.AddConstraint(
            model_name="modelversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("active", True)), fields=("active",), name="one_active_version"
            ),
        ),
        migrations.AddConstraint(
            model_name="prediction",
            constraint=models.UniqueConstraint(fields=("case", "version"), name="one_prediction_a_version"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("status", "queued")), fields=["priority", "id"], name="queued"
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("status", "running")), fields=["lease_until"], name="running"
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("claim__isnull", False)), fields=["claim"], name="claimed"
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(condition=models.Q(("is_sample", True)), fields=["id"], name="samples"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("confirmed_label", ""), ("status", "scored")),
                fields=["id", "shuffle", "readers", "status", "confirmed_label"],
                name="unconfirmed",
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["queued", "running", "scored", "held", "refused", "failed"])
                ),
                name="known_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.CheckConstraint(
                condition=models.Q(("result", None), ("status", "scored"), _connector="OR"),
                name="only_a_scored_case_has_a_result",
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("confirmed_by", ""), ("confirmed_label", "")),
                    models.Q(
                        ("confirmed_by__in", ["read", "agreement", "adjudication", "import"]),
                        (
                            "confirmed_label__in",
                            ["normal", "pneumonia", "covid19", "other_finding", "unreadable"],
                        ),
                    ),
                    _connector="OR",
                ),
                name="a_confirmed_label_has_a_source",
            ),
        ),
        migrations.AddConstraint(
            model_name="sitting",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("user",), name="one_open_sitting"
            ),
        ),
        migrations.AddConstraint(
            model_name="read",
            constraint=models.UniqueConstraint(
                condition=models.Q(("superseded_at", None), models.Q(("kind", "import"), _negated=True)),
                fields=("case", "reviewer"),
                name="one_current_answer_a_reviewer",
            ),
        ),
        migrations.AddConstraint(
            model_name="read",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("label__in", ["normal", "pneumonia", "covid19", "other_finding", "unreadable"])
                ),
                name="known_answer",
            ),
        ),
        migrations.AddConstraint(
            model_name="read",
            constraint=models.CheckConstraint(
                condition=models.Q(("kind", "adjudication"), ("note", ""), _negated=True),
                name="an_adjudication_has_a_reason",
            ),
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.UniqueConstraint(fields=("sitting", "case"), name="assigned_once"),
        ),
        migrations.AddConstraint(
            model_name="trainedpatient",
            constraint=models.UniqueConstraint(fields=("version", "patient_key"), name="trained_once"),
        ),
        migrations.AddConstraint(
            model_name="trainingjob",
            constraint=models.UniqueConstraint(
                models.Value(1),
                condition=models.Q(("status__in", ["queued", "running"])),
                name="one_job_at_a_time",
            ),
        ),
        migrations.AddConstraint(
            model_name="upload",
            constraint=models.UniqueConstraint(
                fields=("batch", "path", "sha256"), name="a_file_counts_once_in_a_batch"
            ),
        ),
        migrations.AddConstraint(
            model_name="upload",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("case__isnull", False), ("outcome__in", ["new", "duplicate"])),
                    models.Q(("case", None), ("outcome__in", ["refused", "skipped"])),
                    _connector="OR",
                ),
                name="an_accepted_upload_has_a_case",
            ),
        ),
    ]
