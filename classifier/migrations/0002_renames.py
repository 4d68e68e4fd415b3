from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("classifier", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("sitting", "one_open_sitting"),
        migrations.RemoveConstraint("assignment", "assigned_once"),
        migrations.RenameModel("Sitting", "ReadingSession"),
        migrations.RenameField("assignment", "sitting", "session"),
        migrations.RenameField("read", "sitting", "session"),
        migrations.RenameField("case", "first_confirmed_at", "confirmed_since"),
        migrations.RenameField("case", "patient_key", "patient"),
        migrations.RenameField("user", "figures_seen_at", "metrics_seen_at"),
        migrations.RenameField("pendingremoval", "folder", "prefix"),
    ]
