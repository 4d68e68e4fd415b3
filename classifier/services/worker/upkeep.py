"""What an embedded database cannot do for itself."""

import os
import shutil
from contextlib import suppress

from django.conf import settings
from django.db import connection
from django.db.models import Max

from classifier.models import Case

RESERVE_BYTES = 32_000_000
FEWEST_TO_ANALYSE = 500


def keep_reserve() -> None:
    """Gives a full disk room for people to sign in and erase, which both need to write."""
    reserve, free = settings.DATA_DIR / "reserve", shutil.disk_usage(settings.DATA_DIR).free
    if free < RESERVE_BYTES / 4:
        reserve.unlink(missing_ok=True)
    elif free > 4 * RESERVE_BYTES and not reserve.exists():
        with suppress(OSError):
            reserve.write_bytes(os.urandom(RESERVE_BYTES))  # Zeros take no room on a compressing disk.


def refresh_statistics() -> None:
    """Whenever the site has doubled. Without them SQLite searches all of a user's uploads for one."""
    if connection.vendor != "sqlite":
        return
    cases = Case.objects.aggregate(last=Max("pk"))["last"] or 0
    with connection.cursor() as cursor:
        analysed_at = cursor.execute("PRAGMA user_version").fetchone()[0]
        if cases > max(FEWEST_TO_ANALYSE, 2 * analysed_at):
            for statement in ("PRAGMA analysis_limit=1000", "ANALYZE", f"PRAGMA user_version={cases:d}"):
                cursor.execute(statement)
