import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import classifier.models.fields


class Migration(migrations.Migration):
    dependencies = [("classifier", "0004_fill_records")]

    operations = [
        migrations.RemoveField(
            model_name="modelversion",
            name="backfill_cursor",
        ),
        migrations.AlterField(
            model_name="read",
            name="kind",
            field=models.CharField(
                choices=[("read", "Read"), ("adjudication", "Adjudication")], default="read", max_length=16
            ),
        ),
        migrations.AlterField(
            model_name="read",
            name="reviewer",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reads",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="read",
            constraint=models.UniqueConstraint(
                condition=models.Q(("superseded_at", None)),
                fields=("case", "reviewer"),
                name="one_current_answer_a_reviewer",
            ),
        ),
        migrations.AlterField(
            model_name="case",
            name="patient",
            field=classifier.models.fields.KeyedForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="cases", to="classifier.patient"
            ),
        ),
    ]
