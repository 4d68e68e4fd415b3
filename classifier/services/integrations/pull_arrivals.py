"""Matches arriving objects to pulls, and says what the arrivals show about a study."""

from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from classifier.dicomnet.sorting import Sorted
from classifier.models import Peer, Pull, PullItem, Traffic, Upload
from classifier.services.shared import keys
from classifier.services.shared.locks import case_lock

State, Outcome = PullItem.State, Traffic.Outcome
HERE = (Outcome.STORED, Outcome.REPEATED)
NOT_STORED = "CXRweb's database or file store is down or full."
NOTHING_CAME = (
    "The node reported success, but nothing arrived here. Check that its address for CXRweb's AE title "
    "is this machine's. If it sends the study later, this will change to fetched."
)


class Arrival(NamedTuple):
    series: str
    instance: str
    outcome: str
    reason: str


def _asked_for(found: Sorted) -> QuerySet[PullItem]:
    """Return the items for whose study a C-MOVE has been sent."""
    return PullItem.objects.filter(study_uid=found.study_uid, moved_at__isnull=False)


def pull_of(found: Sorted) -> Pull | None:
    """Return the latest pull that has asked for this object's study."""
    return Pull.objects.filter(pk__in=_asked_for(found).values("pull")).first()


def is_awaited(found: Sorted) -> bool:
    """Return whether an object may be the answer to a pull, although its sender does not say so.

    An archive may send a study from another AE title, after answering the C-MOVE, or after the pull is gone.
    """
    if items := list(_asked_for(found)):
        return any(_awaits(item, found) for item in items)
    arrived = Upload.objects.filter(study_uid=found.study_uid, sop_uid=found.sop_uid, route=Upload.Route.PULL)
    was_last = found.study_uid and Peer.objects.filter(last_pulled=keys.key_of(found.study_uid)).exists()
    return bool(was_last) and not arrived.exists()


def _awaits(item: PullItem, found: Sorted) -> bool:
    if not item.answered_at:
        return True
    here = [
        each for each in _arrivals(item) if each.outcome == Outcome.STORED and each.series == found.series_uid
    ]
    is_recent = timezone.now() < item.answered_at + settings.MOVE_TIME_LIMIT
    is_more = is_recent and found.sop_uid not in (each.instance for each in here)
    return found.series_uid in item.series_uids and (is_more or not here)


def note(found: Sorted, outcome: str, reason: str) -> None:
    """Tell each pull that asked for this object's study what became of the object."""
    arrival = Arrival(found.series_uid, found.sop_uid, Outcome.STORED if outcome in HERE else outcome, reason)
    with case_lock():
        for item in _asked_for(found):
            item.arrivals = [*(each for each in _arrivals(item) if each[:2] != arrival[:2]), arrival]
            if item.state != State.FOUND:
                item.state, item.reason = verdict(item)
            item.save(update_fields=["arrivals", "state", "reason"])


def _arrivals(item: PullItem) -> list[Arrival]:
    return [Arrival(*each) for each in item.arrivals]


def was_not_stored(item: PullItem) -> bool:
    return any(each.reason == NOT_STORED for each in _arrivals(item))


def verdict(item: PullItem) -> tuple[str, str]:
    """Return the study's state and its reason, going by what has arrived and by the node's last answer.

    An error stands against whatever came before it, but not against a study that arrives whole afterwards.
    """
    reasons = {each.outcome: each.reason for each in _arrivals(item)}
    arrived = {each.series for each in _arrivals(item)}
    missing = 0 if len(arrived) >= len(item.series_uids) else len(set(item.series_uids) - arrived)
    partly = "Part of the study is here. " if Outcome.STORED in reasons else ""
    if Outcome.REFUSED in reasons:
        return State.FAILED, f"{partly}An image arrived but was not taken. {reasons[Outcome.REFUSED]}"
    if item.error and (missing or not arrived or item.state == State.FOUND):
        return State.FAILED, f"{partly}{item.error}"
    if not arrived:
        return State.FAILED, NOTHING_CAME
    if missing:
        return (
            State.FAILED,
            f"{partly}The node reported success, but {missing} of its chest series did not arrive.",
        )
    if partly:
        return State.FETCHED, ""
    return State.NO_CHEST, f"It arrived, but held no chest X-ray. {reasons[Outcome.DROPPED]}"
