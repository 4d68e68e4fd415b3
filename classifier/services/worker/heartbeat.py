"""Run by a worker's main process, which decodes nothing and so cannot be held up by a slow film."""

from collections.abc import Callable, Collection
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from classifier.models import Worker
from classifier.services.shared import jobs


def beat(node: str, live_pids: Callable[[], Collection[int]]) -> None:
    """Renews the leases of this node's live processes, and ends those of its dead ones at once."""
    # In this order, or a process that starts in between would be taken for dead.
    known = dict(Worker.objects.filter(node=node).values_list("pk", "pid"))
    pids = live_pids()
    live = {pk for pk, pid in known.items() if pid in pids}
    dead = set(known) - live
    Worker.objects.filter(pk__in=live).update(seen_at=Now())
    jobs.extend_leases(live, settings.LEASE)
    jobs.extend_leases(dead, timedelta())
    Worker.objects.filter(pk__in=dead).delete()
