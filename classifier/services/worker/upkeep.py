"""Housekeeping that SQLite does not do for itself: reserving disk space and updating planner statistics."""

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
    """Keep a reserve file, and delete it when the disk is nearly full.

    The freed space lets users sign in and erase cases, both of which need to write to the database.
    """
    reserve, free = settings.DATA_DIR / "reserve", shutil.disk_usage(settings.DATA_DIR).free
    if free < RESERVE_BYTES / 4:
        reserve.unlink(missing_ok=True)
    elif free > 4 * RESERVE_BYTES and not reserve.exists():
        with suppress(OSError):
            # Random bytes are used because zeros take no space on a compressing file system.
            reserve.write_bytes(os.urandom(RESERVE_BYTES))


def forget_statistics() -> None:
    """Record in the database that SQLite's statistics are out of date, until they have all been renewed."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA user_version=0")


def refresh_statistics() -> None:
    """Update SQLite's query planner statistics if they are out of date, or the number of cases has doubled.

    SQLite chooses very slow plans without statistics, and also with sampled ones, so each index is read in
    full. A pause after each index lets writers in.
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
