"""Prometheus metrics. They describe the whole site, and none of them reveals a result."""

from collections.abc import Iterator

from django.db.models import Count, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily

from classifier.models import Alert, Case, Peer, Status, Traffic, Webhook, Worker
from classifier.services.integrations import deliveries
from classifier.services.monitoring import alerts, disk
from classifier.services.site import health


def _gauge(name: str, meaning: str, values: dict[str, float] | float, label: str = "") -> GaugeMetricFamily:
    if not isinstance(values, dict):
        return GaugeMetricFamily(f"cxrweb_{name}", meaning, values)
    family = GaugeMetricFamily(f"cxrweb_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family


class _Site:
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now, oldest = timezone.now(), health.backlog().oldest
        yield _gauge(
            "up", "Whether each part works.", {each.name: each.ok for each in health.checks()}, "part"
        )
        cases = dict(Case.objects.values_list("status").annotate(Count("pk")))
        yield _gauge("cases", "Cases by status.", dict.fromkeys(Status.values, 0) | cases, "status")
        yield _gauge(
            "queue_wait_seconds",
            "Age of the oldest queued case.",
            (now - oldest).total_seconds() if oldest else 0,
        )
        yield _gauge("workers", "Worker processes that can score.", Worker.objects.ready().count())
        yield _gauge("disk_free_bytes", "Free space in the web server's data folder.", disk.space().free)
        raised = dict(alerts.open_alerts().order_by().values_list("kind").annotate(Count("pk")))
        yield _gauge(
            "open_alerts", "Open alerts by kind.", dict.fromkeys(Alert.Kind.values, 0) | raised, "kind"
        )
        came = dict(
            Traffic.objects.filter(day=timezone.localdate()).values_list("outcome").annotate(Sum("count"))
        )
        yield _gauge(
            "objects_today",
            "DICOM objects received today.",
            dict.fromkeys(Traffic.Outcome.values, 0) | came,
            "outcome",
        )
        heard = {
            peer.name: peer.last_heard_at.timestamp() for peer in Peer.objects.all() if peer.last_heard_at
        }
        yield _gauge(
            "peer_last_heard_timestamp_seconds", "When each DICOM node last sent anything.", heard, "peer"
        )
        tallies = {
            str(each): deliveries.tally(each) for each in (*Peer.objects.all(), *Webhook.objects.all())
        }
        for state in ("waiting", "failed"):
            counts = {name: tally[state] for name, tally in tallies.items()}
            yield _gauge(f"deliveries_{state}", f"Deliveries that are {state}.", counts, "destination")


def exposition() -> bytes:
    registry = CollectorRegistry()
    registry.register(_Site())
    return generate_latest(registry)
