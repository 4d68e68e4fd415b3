"""Run by a worker's main process, which decodes nothing and so cannot be held up by a slow film."""

from collections.abc import Collection

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from classifier.models import Case, TrainingJob, Worker


@transaction.atomic
def beat(node: str, live_pids: Collection[int]) -> None:
    """Renews the leases of this node's live processes, and ends those of its dead ones at once."""
    processes = Worker.objects.filter(node=node)
    live, dead = processes.filter(pid__in=live_pids), processes.exclude(pid__in=live_pids)
    live.update(seen_at=Now())
    for work in (Case.objects, TrainingJob.objects):
        work.filter(claim__in=live.values("pk")).update(lease_until=Now() + settings.LEASE)
        work.filter(claim__in=dead.values("pk")).update(lease_until=Now())
    dead.delete()
