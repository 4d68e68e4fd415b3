"""Run by a worker's main process, which decodes nothing and so cannot be held up by a slow film."""

from collections.abc import Callable, Collection

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from classifier.models import Case, TrainingJob, Worker


@transaction.atomic
def beat(node: str, live_pids: Callable[[], Collection[int]]) -> None:
    """Renews the leases of this node's live processes, and ends those of its dead ones at once."""
    # In this order, or a process that starts in between would be taken for dead.
    known = dict(Worker.objects.filter(node=node).values_list("pk", "pid"))
    pids = live_pids()
    live = {pk for pk, pid in known.items() if pid in pids}
    dead = set(known) - live
    Worker.objects.filter(pk__in=live).update(seen_at=Now())
    for work in (Case.objects, TrainingJob.objects):
        work.filter(claim__in=live).update(lease_until=Now() + settings.LEASE)
        work.filter(claim__in=dead).update(lease_until=Now())
    Worker.objects.filter(pk__in=dead).delete()
