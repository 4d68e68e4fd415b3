"""A worker's heartbeat. It runs in the main process, which decodes nothing, so no slow image can delay it."""

from collections.abc import Callable, Collection
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from classifier.models import Worker
from classifier.services.shared import jobs


def beat(node: str, live_pids: Callable[[], Collection[int]]) -> None:
    """Renew the job leases of this worker's live processes, and expire those of its dead ones at once."""
    # Read the rows before the process ids. Otherwise a process that starts in between would be taken for
    # dead.
    known = dict(Worker.objects.filter(node=node).values_list("pk", "pid"))
    pids = live_pids()
    live = {pk for pk, pid in known.items() if pid in pids}
    dead = set(known) - live
    Worker.objects.filter(pk__in=live).update(seen_at=Now())
    jobs.extend_leases(live, settings.LEASE)
    jobs.extend_leases(dead, timedelta())
    Worker.objects.filter(pk__in=dead).delete()
