"""Matches arriving objects to pulls, and says what the arrivals show about a study."""

from django.db.models import QuerySet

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


def _asked_for(found: Sorted) -> QuerySet[PullItem]:
    items = PullItem.objects.filter(study_uid=found.study_uid, pull__batch__isnull=False).exclude(
        study_uid=""
    )
    return items.exclude(state__in=[State.ASKED, State.FOUND], moved_at=None)


def pull_of(found: Sorted) -> Pull | None:
    """Return the latest pull that has asked for this object's study."""
    return Pull.objects.filter(pk__in=_asked_for(found).values("pull")).first()


def is_awaited(found: Sorted) -> bool:
    """Return whether an object may be the answer to a pull, although its sender does not say so.

    An archive may send a study from another AE title, after answering the C-MOVE, or after the pull is gone.
    """
    items = list(_asked_for(found))
    if any(item.state == State.FOUND for item in items):
        return True
    was_asked_for = any(found.series_uid in item.series_uids for item in items) or (
        not items
        and found.study_uid
        and Peer.objects.filter(last_pulled=keys.key_of(found.study_uid)).exists()
    )
    arrived = Upload.objects.filter(study_uid=found.study_uid, sop_uid=found.sop_uid, route=Upload.Route.PULL)
    return bool(was_asked_for) and not arrived.exists()


def note(found: Sorted, outcome: str, reason: str) -> None:
    """Tell each pull that asked for this object's study what became of the object."""
    unfinished = (
        _asked_for(found).filter(state__in=[State.FOUND, State.FAILED, State.NO_CHEST]).exclude(moved_at=None)
    )
    if not unfinished.exists():
        return
    arrival = [found.series_uid, Outcome.STORED if outcome in HERE else outcome, reason]
    with case_lock():
        for item in unfinished.all():
            if arrival not in item.arrivals:
                item.arrivals.append(arrival)
                if item.state != State.FOUND:
                    item.state, item.reason = verdict(item)
                item.save(update_fields=["arrivals", "state", "reason"])


def was_not_stored(item: PullItem) -> bool:
    return any(reason == NOT_STORED for _, _, reason in item.arrivals)


def verdict(item: PullItem) -> tuple[str, str]:
    """Return the study's state and its reason, going by what has arrived and by the node's last answer.

    An error stands against whatever came before it, but not against a study that arrives whole afterwards.
    """
    reasons = {outcome: reason for _, outcome, reason in item.arrivals}
    arrived = {series for series, _, _ in item.arrivals}
    missing = 0 if len(arrived) >= len(item.series_uids) else len(set(item.series_uids) - arrived)
    partly = "Part of the study is here. " if Outcome.STORED in reasons else ""
    if Outcome.REFUSED in reasons:
        return State.FAILED, f"{partly}An image arrived but was not taken. {reasons[Outcome.REFUSED]}"
    if item.error and (missing or item.state == State.FOUND):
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
