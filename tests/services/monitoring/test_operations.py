"""Tests of alerts about DICOM nodes and backlogs, and of how people and programs are notified."""

import re
import subprocess
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from classifier.models import Alert, Case, Delivery, Event, Peer, Process, Traffic, Upload, Webhook
from classifier.models.deliveries import check_url
from classifier.services.monitoring import operations
from classifier.services.monitoring.processes import Heartbeat
from classifier.services.monitoring.watch import Watch
from classifier.services.site import accounts
from tests.support import records
from tests.support.servers import ROOT, program


def watch():
    Heartbeat(Process.Part.SWEEP)()
    for each in [Watch()] * 2:
        each()
    return list(Alert.objects.filter(ending="").values_list("kind", flat=True))


def ago(**span):
    return timezone.now() - timedelta(**span)


@pytest.mark.parametrize(
    ("active", "silent_hours", "raised"),
    [(range(14), 25, True), (range(14), 20, False), ((0, 1, 4), 60, False)],
)
def test_a_peer_is_silent_once_it_has_been_quiet_for_longer_than_it_ever_is(
    site, active, silent_hours, raised
):
    last = ago(hours=silent_hours)
    Peer.objects.create(name="PACS", aet="PACS", host="localhost", last_heard_at=last)
    for day in active:
        Traffic.objects.create(
            day=last.date() - timedelta(day), sender="PACS", outcome="stored", count=9, last_at=last
        )
    assert watch() == ["peer_silent"] * raised
    Peer.objects.update(last_heard_at=timezone.now())
    assert watch() == []


@pytest.mark.parametrize(
    ("route", "days", "silent_days", "paused", "raised"),
    [
        ("live", 5, 3, False, True),
        ("pull", 5, 3, False, False),
        ("live", 1, 3, False, False),
        ("live", 5, 40, False, False),
        ("live", 5, 3, True, False),
    ],
)
def test_only_a_regular_live_sender_is_missed(site, route, days, silent_days, paused, raised):
    last = ago(days=silent_days)
    peer = Peer.objects.create(name="PACS", aet="PACS", host="localhost", last_heard_at=last, paused=paused)
    for at in (last - timedelta(day) for day in range(days)):
        Traffic.objects.create(day=at.date(), sender="PACS", outcome="stored", count=100, last_at=at)
        Upload.objects.create(peer=peer, route=route, created_at=at, outcome="skipped")
    assert watch() == ["peer_silent"] * raised


def test_backlogs_are_alerts_that_are_mailed_and_posted_once_and_end_by_themselves(
    site, settings, mailoutbox
):
    settings.SMTP_URL, settings.ALERT_EMAILS = "smtp://localhost", ["pacs@example.org"]
    call_command("add_webhook", "http://127.0.0.1:9/hook?key=hidden")
    records.scored(confirmed="normal")
    records.queued()
    assert watch() == []
    Case.objects.update(created_at=ago(days=1))
    Delivery.objects.update(created_at=ago(days=1))

    assert sorted(watch()) == sorted(watch()) == ["deliveries", "queue"]
    assert [mail.to for mail in mailoutbox] == [["pacs@example.org"]] * 2
    assert "hidden" not in "".join(mail.body for mail in mailoutbox)
    assert sorted(Event.objects.values_list("kind", flat=True)) == ["alert", "alert", "confirmed"]
    Case.objects.waiting().delete()
    Delivery.objects.update(status="done")
    assert watch() == []


@pytest.mark.parametrize(
    "url", ["ftp://example.org", "http://", "example.org", "http://a:b/", "http://[fe80::1]/", "http://a/ b"]
)
def test_a_webhook_needs_a_web_address(url):
    with pytest.raises(ValidationError):
        check_url(url)


def test_promtool_accepts_the_metrics_and_the_rules(clinician, admin):
    def scrape(scope):
        client = Client(
            headers={"Authorization": f"Bearer {accounts.create_token(clinician.user, 'a', scope=scope)}"}
        )
        return client.get("/metrics"), client.get("/api/v1/cases/").status_code

    Peer.objects.create(name='A "peer"\\', aet="PACS", host="localhost", last_heard_at=timezone.now())
    records.queued()
    (metrics, elsewhere), promtool = scrape("metrics"), program("promtool")

    assert (elsewhere, scrape("all")[0].status_code) == (403, 403)
    assert 'value="metrics"' not in clinician.text("/account/")
    assert 'cxrweb_cases{status="queued"} 1.0' in metrics.text
    subprocess.run([promtool, "check", "metrics"], input=metrics.content, check=True)
    subprocess.run(
        [promtool, "check", "rules", rules := ROOT / "docker" / "prometheus-rules.yaml"], check=True
    )
    assert all(name in metrics.text for name in re.findall(r"cxrweb_\w+", rules.read_text()))


def test_refusing_everything_is_an_outage_although_one_refusal_was_already_reported(site):
    webhook, earlier = Webhook.objects.create(url="http://127.0.0.1:9/"), timezone.now() - timedelta(hours=6)

    def kinds_after(count, **fields):
        for _ in range(count):
            webhook.deliveries.create(event=Event.objects.create(kind="alert"), created_at=earlier, **fields)
        return {each.kind for each in operations.troubles()} & {"refused", "deliveries"}

    assert kinds_after(1, refused_at=earlier) == {"refused"}
    assert kinds_after(5, refused_at=earlier) == {"refused", "deliveries"}
    assert kinds_after(1, status="done") == {"refused"}
