"""Matches incoming DICOM objects to the pulls that requested them, and works out each study's state."""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from classifier.dicomnet.sorting import Sorted
from classifier.models import Pull, PullItem, RequestedSeries, Traffic
from classifier.services.shared import keys
from classifier.services.shared.locks import case_lock

State, Outcome = PullItem.State, Traffic.Outcome
HERE = (Outcome.STORED, Outcome.REPEATED)
NOT_STORED = "CXRweb's database or file store is down or full."
NOTHING_CAME = (
    "The node reported success, but nothing arrived here. Check that the node has this machine's "
    "address for CXRweb's AE title. If the study arrives later, it will be marked as fetched."
)


class Arrival(NamedTuple):
    series: str
    instance: str
    outcome: str
    reason: str


def _asked_for(found: Sorted) -> QuerySet[PullItem]:
    """Return the pull items for this object's study for which a C-MOVE has been sent."""
    return PullItem.objects.filter(study_uid=found.study_uid, moved_at__isnull=False)


def pull_of(found: Sorted) -> Pull | None:
    """Return the latest pull that has asked for this object's study."""
    return Pull.objects.filter(pk__in=_asked_for(found).values("pull")).first()


def _key(study_uid: str, series_uid: str) -> str:
    return keys.key_of((study_uid, series_uid))


def expect(study_uid: str, series_uids: Iterable[str]) -> None:
    """Record that a C-MOVE is about to request these series. The caller must hold the case lock."""
    for series_uid in series_uids:
        requested = RequestedSeries.objects.get_or_create(key=_key(study_uid, series_uid))[0]
        requested.moves, requested.used_at, requested.is_erased = requested.moves + 1, timezone.now(), False
        requested.save()


def is_pulled(found: Sorted, moved_for: str) -> bool:
    """Return whether an object was sent in response to a pull, as opposed to being sent live.

    An unclear object is treated as pulled, because a live one would have a result sent to the PACS. An
    archive may omit the Move Originator. It may also send from another AE title, long after answering the
    C-MOVE, once per attempt, or after the pull has been discarded.
    """
    if moved_for == settings.DICOM_AET:
        return True
    if not (requested := RequestedSeries.objects.filter(key=_key(found.study_uid, found.series_uid)).first()):
        return _asked_for(found).filter(answered_at=None).exists()
    answers = requested.answers.get(keys.key_of(found.sop_uid), 0)
    return bool(moved_for) or (not requested.is_marked and answers < requested.moves)


def was_erased(found: Sorted) -> bool:
    return RequestedSeries.objects.filter(
        key=_key(found.study_uid, found.series_uid), is_erased=True
    ).exists()


def note(found: Sorted, outcome: str, reason: str, moved_for: str) -> None:
    """Record the outcome of a received object on each pull that requested its study."""
    arrival = Arrival(found.series_uid, found.sop_uid, Outcome.STORED if outcome in HERE else outcome, reason)
    with case_lock():
        for requested in RequestedSeries.objects.filter(key=_key(found.study_uid, found.series_uid)):
            instance = keys.key_of(found.sop_uid)
            if outcome != Outcome.REFUSED:  # The archive may send a refused object again.
                requested.answers[instance] = requested.answers.get(instance, 0) + 1
            requested.is_marked |= bool(moved_for)
            requested.used_at = timezone.now()
            requested.save()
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
    """Return the study's state and the reason for it, based on what arrived and on the node's last response.

    A C-MOVE error fails the study even if images arrived before the error. The failure is cleared if the
    whole study arrives afterwards.
    """
    reasons = {each.outcome: each.reason for each in _arrivals(item)}
    arrived = {each.series for each in _arrivals(item)}
    # An archive may rewrite series UIDs as it sends, so another stored series can stand in for a missing one.
    renamed = {each.series for each in _arrivals(item) if each.outcome == Outcome.STORED} - set(
        item.series_uids
    )
    missing = max(0, len(set(item.series_uids) - arrived) - len(renamed))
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
