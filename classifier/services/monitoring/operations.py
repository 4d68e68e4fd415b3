"""Alerts that end by themselves: silent peers, backlogs, and falling agreement."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from django.conf import settings
from django.utils import timezone
from django.utils.formats import date_format

from classifier.models import Alert, Case, Peer, Prediction, Priority, Status, Traffic, Webhook
from classifier.services.integrations import deliveries
from classifier.services.metrics import comparison
from classifier.services.monitoring import alerts
from classifier.stats.drift import chance_of_split

KINDS = (Alert.Kind.PEER_SILENT, Alert.Kind.DELIVERIES, Alert.Kind.QUEUE)
# Before this many objects, a peer has no habit.
HABIT = 20
RECENT, EARLIER, FEWEST_CONFIRMED = 60, 600, 40
LEAST_FALL, SIGNIFICANCE = 0.1, 1e-4


def _alert(kind: Alert.Kind, subject: object, since: datetime, message: str) -> Alert:
    since = timezone.localtime(since)
    text = message.replace("{since}", date_format(since, "j M Y, H:i"))
    return Alert(kind=kind, subject=str(subject), since=since.date(), message=text)


def troubles() -> Iterator[Alert]:
    too_long_ago = timezone.now() - 20 * settings.LEASE
    for peer in Peer.objects.all():
        if peer.last_heard_at and timezone.now() - peer.last_heard_at > _longest_usual_silence(peer):
            yield _alert(
                Alert.Kind.PEER_SILENT,
                peer,
                peer.last_heard_at,
                f"Nothing has come from {peer} since {{since}}.",
            )
    for destination in (*Peer.objects.all(), *Webhook.objects.all()):
        tally = deliveries.tally(destination)
        is_stuck = tally["oldest"] and tally["oldest"] < too_long_ago
        if is_stuck or tally["failed"]:
            text = (
                f"Deliveries to {destination} are not getting through, as of {{since}}. {destination.problem}"
            )
            yield _alert(Alert.Kind.DELIVERIES, destination, tally["oldest"] or timezone.now(), text.strip())
    waiting = (
        Case.objects.filter(status=Status.QUEUED, created_at__lt=too_long_ago)
        .order_by("priority", "pk")
        .first()
    )
    last_result = Prediction.objects.values_list("created_at", flat=True).last()
    # A bulk load may wait for hours, as long as it moves.
    if waiting and (waiting.priority != Priority.BULK or not last_result or last_result < too_long_ago):
        text = "Films have waited for the model since {since}. See whether the workers are running."
        yield _alert(Alert.Kind.QUEUE, "", waiting.created_at, text)


def _longest_usual_silence(peer: Peer) -> timedelta:
    """Its longest gap of the four weeks before, such as a weekend, and at least a day."""
    assert peer.last_heard_at
    since = timezone.localdate(peer.last_heard_at) - timedelta(weeks=4)
    days = list(
        Traffic.objects.filter(sender=peer.name, day__gte=since).order_by("day").values_list("day", "count")
    )
    if sum(count for _, count in days) < HABIT:
        return timedelta.max
    return max([timedelta(1), *(later - earlier for (earlier, _), (later, _) in pairwise(days))])


def check_agreement() -> None:
    """The latest confirmed films by study date, against those before them."""
    confirmed = comparison.labelled().order_by("-date", "-pk")
    films = list(confirmed.values_list("pk", "date", "confirmed_label", "result__label")[: RECENT + EARLIER])
    size = min(RECENT, len(films) // 2)
    right, found = [label == called for _, _, label, called in films], []
    if size >= FEWEST_CONFIRMED:
        now, before = sum(right[:size]) / size, sum(right[size:]) / (len(films) - size)
        if (
            before - now >= LEAST_FALL
            and chance_of_split(sum(right[:size]), size, sum(right), len(films)) < SIGNIFICANCE
        ):
            since = films[size - 1][1]
            message = (
                f"Since {date_format(since)}, the model has matched the confirmed label "
                f"in {alerts.roughly(now)} of films, against {alerts.roughly(before)} before."
            )
            found = [Alert(kind=Alert.Kind.AGREEMENT, since=since, message=message)]
            alerts.raise_alert(found[0], (film[0] for film in films[:size]))
        elif before - now >= LEAST_FALL:
            return  # Neither sure enough to raise, nor good enough to clear.
    alerts.clear_all_but([Alert.Kind.AGREEMENT], found)
