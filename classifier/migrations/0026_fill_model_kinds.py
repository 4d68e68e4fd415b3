"""Gives each existing model version its kind and a readable title."""

from collections import Counter
from typing import Any

from django.db import migrations

TITLES = {"shipped": "Built-in model", "installed": "Installed model", "trained": "Site-trained model"}


def fill(apps: Any, _: Any) -> None:
    counts: Counter[str] = Counter()
    for version in apps.get_model("classifier", "ModelVersion").objects.order_by("pk"):
        if version.origin == "imported":
            version.kind_code = "imported_scores" if version.thresholds else "imported_classes"
        elif version.origin == "operating_point":
            version.title = version.parent.title
        else:
            counts[version.origin] += 1
            version.title = f"{TITLES[version.origin]} {counts[version.origin]}"
        version.save(update_fields=["kind_code", "title"])
    # These figures were kept for speed, and lack the new reasons for leaving a case out.
    apps.get_model("classifier", "KeptHeadline").objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("classifier", "0025_model_kinds")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
