"""What an embedded database cannot do for itself."""

import os
import shutil
import time
from contextlib import suppress

from django.conf import settings
from django.db import connection
from django.db.models import Max

from classifier.models import Case

RESERVE_BYTES = 32_000_000
FEWEST_TO_ANALYSE = 500
# A writer that is waiting for the database tries again every 0.1 s.
LONGEST_PAUSE_SECONDS = 0.2


def keep_reserve() -> None:
    """Gives a full disk room for people to sign in and erase, which both need to write."""
    reserve, free = settings.DATA_DIR / "reserve", shutil.disk_usage(settings.DATA_DIR).free
    if free < RESERVE_BYTES / 4:
        reserve.unlink(missing_ok=True)
    elif free > 4 * RESERVE_BYTES and not reserve.exists():
        with suppress(OSError):
            reserve.write_bytes(os.urandom(RESERVE_BYTES))  # Zeros take no room on a compressing disk.


def refresh_statistics() -> None:
    """Update SQLite's statistics whenever the site has doubled. Without them it chooses very slow plans.

    Statistics from a sample mislead it too, so each index is read in full. Writers get a turn between them.
    """
    if connection.vendor != "sqlite":
        return
    cases = Case.objects.aggregate(last=Max("pk"))["last"] or 0
    with connection.cursor() as cursor:
        analysed_at = cursor.execute("PRAGMA user_version").fetchone()[0]
        if cases > max(FEWEST_TO_ANALYSE, 2 * analysed_at):
            for (index,) in cursor.execute("SELECT name FROM sqlite_master WHERE type = 'index'").fetchall():
                started = time.monotonic()
                cursor.execute(f"ANALYZE {connection.ops.quote_name(index)}")
                time.sleep(min(time.monotonic() - started, LONGEST_PAUSE_SECONDS))
            cursor.execute(f"PRAGMA user_version={cases:d}")
