"""Remove local passwords from single sign-on accounts, and end their sessions, which had no fixed end."""

from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import migrations
from django.db.models import F


def remove_local_access(apps: Any, _: Any) -> None:
    accounts = apps.get_model("classifier", "User").objects.exclude(oidc_identity="")
    accounts.update(password=make_password(None), sign_outs=F("sign_outs") + 1)


class Migration(migrations.Migration):
    dependencies = [("classifier", "0017_require_arrivals")]

    operations = [migrations.RunPython(remove_local_access, migrations.RunPython.noop)]
