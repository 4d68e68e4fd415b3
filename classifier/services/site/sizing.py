"""Chooses how many processes a worker and the web server run."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import connection
from joblib import cpu_count

# With two processes, one can train while the other scores, or one can decode while the other uses the GPU.
FEWEST_PROCESSES = 2
# Any further cores are used for threads within the processes.
MOST_PROCESSES = 16
# A process needs 0.4 to 0.8 GB. The rest is for very large images, and for the machine's other work.
BYTES_PER_PROCESS = 2_000_000_000
# More web processes would not help, because the case lock then limits the rate of uploads.
MOST_WEB_PROCESSES = 4
CORES_PER_WEB_PROCESS = 3
# A worker process uses one database connection and a web process up to 15. These allowances are larger, so
# that one machine uses only part of PostgreSQL's limit and leaves room for other machines.
CONNECTIONS_PER_PROCESS = 10
CONNECTIONS_PER_WEB_PROCESS = 50
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def worker_processes(prefers_threads: bool) -> int:
    """Return the number of worker processes: one per core, as far as memory and the database allow.

    If `prefers_threads` is true, return the minimum number instead. A configured number overrides both.
    """
    if settings.WORKER_PROCESSES:
        return max(FEWEST_PROCESSES, settings.WORKER_PROCESSES)
    if prefers_threads:
        return FEWEST_PROCESSES
    return max(FEWEST_PROCESSES, min(cpu_count(), _room_for(CONNECTIONS_PER_PROCESS), MOST_PROCESSES))


def web_processes() -> int:
    """Return the number of web processes: one for every few cores, since scoring needs most of the cores."""
    fitting = min(cpu_count() // CORES_PER_WEB_PROCESS, _room_for(CONNECTIONS_PER_WEB_PROCESS))
    return max(1, settings.WEB_PROCESSES or min(fitting, MOST_WEB_PROCESSES))


def _room_for(connections_each: int) -> int:
    """Return how many processes the memory and the database allow."""
    return min(memory_bytes() // BYTES_PER_PROCESS, most_connections() // connections_each)


def most_connections() -> int:
    if connection.vendor == "sqlite":
        return sys.maxsize
    with connection.cursor() as cursor:
        cursor.execute("SHOW max_connections")
        return int(cursor.fetchone()[0])


def memory_bytes() -> int:
    """Return the physical memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # The file contains "max" if the container has no limit.
            limits.append(int(Path(path).read_text()))
    return min(limits)
