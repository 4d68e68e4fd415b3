"""Detects operational problems, such as a stopped process. Their alerts end when the cause is gone."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from django.conf import settings
from django.db.models import Min, Q
from django.utils import timezone
from django.utils.formats import date_format

from classifier.models import Alert, Case, Peer, Prediction, Priority, Status, Traffic, Upload, Webhook
from classifier.services.integrations import deliveries
from classifier.services.monitoring import disk, processes

Kind = Alert.Kind
KINDS = (Kind.PROCESS, Kind.DISK, Kind.PEER_SILENT, Kind.DELIVERIES, Kind.REFUSED, Kind.QUEUE)
# A DICOM node counts as a regular sender once it has sent FEWEST_OBJECTS objects, on at least FEWEST_DAYS
# days, within PERIOD.
FEWEST_OBJECTS, FEWEST_DAYS, PERIOD = 20, 3, timedelta(weeks=4)
REFUSAL_REPORTED_FOR = timedelta(days=1)
REFUSALS_IN_AN_OUTAGE = 6


def _alert(kind: Kind, subject: object, message: str, since: datetime | None = None) -> Alert:
    return Alert(kind=kind, subject=str(subject), since=timezone.localdate(since), message=message.strip())


def _when(moment: datetime) -> str:
    return date_format(timezone.localtime(moment), "j M Y, H:i")


def troubles() -> Iterator[Alert]:
    """Yield an unsaved alert for each problem that exists now."""
    too_long_ago = timezone.now() - 20 * settings.LEASE
    missing = {
        part.value: problem for part in processes.required() if (problem := processes.problem_of(part))
    }
    for part, problem in (processes.losses() | missing).items():
        yield _alert(Kind.PROCESS, part, problem)
    if (space := disk.space()).is_low:
        yield _alert(Kind.DISK, "", f"The data folder's disk has {space}. Uploads will fail once it is full.")
    for peer in Peer.objects.filter(paused=False):
        if (heard := peer.last_heard_at) and _is_silent(peer, heard):
            yield _alert(Kind.PEER_SILENT, peer, f"Nothing has come from {peer} since {_when(heard)}.", heard)
    destinations: list[Peer | Webhook] = [*Peer.objects.all(), *Webhook.objects.all()]
    for destination in destinations:
        yield from _delivery_troubles(destination, too_long_ago)
    yield from _queue_troubles(too_long_ago)


def _delivery_troubles(destination: Peer | Webhook, too_long_ago: datetime) -> Iterator[Alert]:
    """Yield alerts for a destination's failing deliveries.

    Outages and refusals get separate alerts, so that one refused delivery cannot hide an outage.
    """
    unsent = deliveries.owed_to(destination).filter(status__in=deliveries.UNSENT, refused_at=None)
    if (oldest := unsent.aggregate(oldest=Min("created_at"))["oldest"]) and oldest < too_long_ago:
        text = f"Deliveries to {destination} have been waiting since {_when(oldest)}. {destination.problem}"
        yield _alert(Kind.DELIVERIES, destination, text, oldest)
    elif _refuses_everything(destination, too_long_ago):
        text = f"{destination} has refused all of its latest deliveries. Its delivery log says why."
        yield _alert(Kind.DELIVERIES, destination, text)
    lately = timezone.now() - REFUSAL_REPORTED_FOR
    refused = destination.deliveries.filter(
        Q(status=deliveries.State.FAILED) | Q(status__in=deliveries.UNSENT, created_at__lt=too_long_ago),
        Q(refused_at__gt=lately) | Q(status=deliveries.State.FAILED, created_at__gt=lately),
    )
    if refused.exists():
        text = f"Some deliveries to {destination} were refused or have failed. Its delivery log says why."
        yield _alert(Kind.REFUSED, destination, text)


def _refuses_everything(destination: Peer | Webhook, too_long_ago: datetime) -> bool:
    states = [*deliveries.UNSENT, deliveries.State.DONE]
    refused = deliveries.owed_to(destination).filter(status__in=deliveries.UNSENT, refused_at__isnull=False)
    if not refused.filter(created_at__lt=too_long_ago)[REFUSALS_IN_AN_OUTAGE - 1 :].exists():
        return False
    latest = destination.deliveries.filter(status__in=states).order_by("-pk")[:REFUSALS_IN_AN_OUTAGE]
    return all(each.status != deliveries.State.DONE for each in latest)


def _queue_troubles(too_long_ago: datetime) -> Iterator[Alert]:
    queued = Case.objects.filter(status=Status.QUEUED, created_at__lt=too_long_ago)
    waiting = queued.order_by("priority", "pk").first()
    last_result = Prediction.objects.values_list("created_at", flat=True).last()
    # A bulk load may take hours, which is no problem while results keep coming.
    if waiting and (waiting.priority != Priority.BULK or not last_result or last_result < too_long_ago):
        since = waiting.created_at
        text = f"Images have been waiting since {_when(since)}. Check that the workers are running."
        yield _alert(Kind.QUEUE, "", text, since)


def _is_silent(peer: Peer, heard: datetime) -> bool:
    """Return whether a regular sender has been silent for over a day, and for longer than its usual gaps.

    A DICOM node that has been silent for the whole of `PERIOD` is assumed to have been retired.
    """
    silence = timezone.now() - heard
    if not timedelta(1) < silence < PERIOD:
        return False
    traffic = Traffic.objects.filter(sender=peer.name, day__gte=timezone.localdate(heard) - PERIOD)
    counts = list(traffic.values_list("day", "count"))
    days = sorted(day for day in {day for day, _ in counts} if not _was_only_pulled(peer, day))
    if len(days) < FEWEST_DAYS or sum(count for day, count in counts if day in days) < FEWEST_OBJECTS:
        return False
    return silence > max(later - earlier for earlier, later in pairwise(days))


def _was_only_pulled(peer: Peer, day: date) -> bool:
    start = timezone.make_aware(datetime.combine(day, time()))
    uploads = peer.uploads.filter(created_at__range=(start, start + timedelta(1)))
    return (
        uploads.filter(route=Upload.Route.PULL).exists()
        and not uploads.filter(route=Upload.Route.LIVE).exists()
    )
