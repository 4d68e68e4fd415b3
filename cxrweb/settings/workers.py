"""The timing of background jobs, the limits on worker processes, and Celery."""

from datetime import timedelta
from typing import Any

from cxrweb.settings.base import DATA_DIR, MEGA, env

# A worker that sends no heartbeat for this long is treated as dead, and its jobs return to the queue.
LEASE = timedelta(seconds=env.int("CXRWEB_LEASE_SECONDS", 30))
# How often a process reports that it is alive and renews the leases on its jobs.
HEARTBEAT = LEASE / 15
# How often the sweep process looks for abandoned jobs and other overdue work.
SWEEP_INTERVAL = LEASE / 10
# How long one task keeps taking new jobs before it lets other tasks run.
SCORING_TURN = LEASE / 2
# Celery kills a scoring task that runs for longer than this.
SCORING_TIME_LIMIT = LEASE * 10
# Zero means that the number of processes is chosen from the machine's cores and memory.
WORKER_PROCESSES, WEB_PROCESSES = (
    int(env.str(f"CXRWEB_{part}_PROCESSES", "") or 0) for part in ("WORKER", "WEB")
)

# The time and memory limits for the process that runs a shadow model, and the number of these processes
# that one worker keeps running.
SHADOW_SECONDS = env.float("CXRWEB_SHADOW_SECONDS", 60)
SHADOW_MEMORY_BYTES = env.int("CXRWEB_SHADOW_MEMORY_MB", 4000) * MEGA
SHADOW_PROCESSES = max(1, env.int("CXRWEB_SHADOW_PROCESSES", 4))

REDIS_URL = env.str("REDIS_URL", "")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    # By default, kombu does not verify the Redis server's TLS certificate.
    if REDIS_URL.startswith("rediss://") and "ssl_cert_reqs=" not in REDIS_URL:
        CELERY_BROKER_URL += f"{'&' if '?' in REDIS_URL else '?'}ssl_cert_reqs=required"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "socket_timeout": 2,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
        # If Redis is down when a message is acknowledged, its prefetch slot is never freed and the worker
        # hangs. Messages only wake a worker and need no redelivery, so do not acknowledge them to Redis.
        "ack_emulation": False,
    }
else:
    # Do not use the "sqla+sqlite" scheme. It would select kombu's own transport instead of the one below.
    CELERY_BROKER_URL = f"sqlite:///{DATA_DIR / 'broker.sqlite3'}"
    CELERY_BROKER_TRANSPORT = "cxrweb.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_TASK_ACKS_LATE = True
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_POOL_START_METHOD = "spawn"
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_PROC_ALIVE_TIMEOUT = SCORING_TIME_LIMIT.total_seconds()
CELERY_DB_REUSE_MAX = 1000
