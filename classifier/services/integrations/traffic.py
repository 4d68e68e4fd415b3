"""Daily counts of the objects that other systems have sent, by sender and outcome."""

from datetime import timedelta
from typing import Any

from django.db.models import F, Max, QuerySet, Sum
from django.utils import timezone

from classifier.models import Peer, Traffic
from classifier.services.shared.locks import case_lock

DAYS_SHOWN = 30
# Unknown senders choose their own names, so this limit stops them from filling the table.
MOST_ROWS_A_DAY = 500


@case_lock()
def count(sender: Peer | str, outcome: Traffic.Outcome, reason: str = "") -> None:
    now = timezone.now()
    today = Traffic.objects.filter(day=timezone.localdate(now))
    kind = {"sender": str(sender), "outcome": outcome, "reason": reason[:200]}
    if isinstance(sender, Peer):
        Peer.objects.filter(pk=sender.pk).update(last_heard_at=now)
    elif today[MOST_ROWS_A_DAY:].exists() and not today.filter(**kind).exists():
        kind["sender"] = "Others"
    if not today.filter(**kind).update(count=F("count") + 1, last_at=now):
        Traffic.objects.create(day=timezone.localdate(now), count=1, last_at=now, **kind)


def lately() -> QuerySet[Any]:
    recent = Traffic.objects.filter(day__gt=timezone.localdate() - timedelta(DAYS_SHOWN))
    tallied = recent.values("sender", "outcome", "reason").annotate(total=Sum("count"), last=Max("last_at"))
    return tallied.order_by("-last")
