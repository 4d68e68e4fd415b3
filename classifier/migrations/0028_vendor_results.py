from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("classifier", "0027_shadow_jobs"),
    ]

    operations = []
