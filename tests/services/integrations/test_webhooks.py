"""Webhooks against a real HTTP server, and what becomes of deliveries that fail."""

import threading
from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest
import standardwebhooks
from django.utils import timezone
from django.utils.http import http_date

from classifier.models import Alert, Delivery, Event, Peer, Webhook
from classifier.services.integrations import dispatcher
from classifier.services.monitoring.watch import Watch
from classifier.services.shared import events
from tests.support import nodes

JSON = "application/json"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.received.append(
            (self.path, self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
        )
        self.send_response(server.status)
        for name, value in server.extra.items():
            self.send_header(name, value)
        with suppress(OSError):
            for _ in range(server.slow_headers):
                self.flush_headers()
                server.closing.wait(0.1)
                self.send_header("X-Wait", "1")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.extra, server.received, server.slow_headers = 204, {}, [], 0
        server.url, server.closing = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def webhook(server):
    return Webhook.objects.create(url=f"{server.url}/old", alert=False)


def announce(days_ago=0):
    events.announce(Event.Kind.SCORED, [uuid4()])
    newest = Delivery.objects.order_by("pk").last()
    Delivery.objects.filter(pk=newest.pk).update(created_at=timezone.now() - timedelta(days_ago))


def deliver():
    """Run what is due, as if every short pause had passed."""
    Webhook.objects.update(not_before=None)
    for work, destination in list(dispatcher.due()):
        dispatcher.run(work, destination, uuid4())


def alerts():
    for watch in [Watch()] * 2:
        watch()
    return set(
        Alert.objects.filter(ending="", kind__in=["deliveries", "refused"]).values_list("kind", flat=True)
    )


def test_an_edited_webhook_keeps_its_secret_and_its_waiting_events(admin, server, webhook):
    announce()
    admin.post(webhook.get_absolute_url(), {"url": f"{server.url}/new", "scored": "on"})
    changed = admin.patch(f"/api/v1/webhooks/{webhook.pk}/", {"alert": True}, JSON).json()
    deliver()

    assert [changed[kind] for kind in ("scored", "confirmed", "alert")] == [True, False, True]
    ((path, body, headers),) = server.received
    assert (path, standardwebhooks.Webhook(webhook.secret).verify(body, headers)["type"]) == (
        "/new",
        "scored",
    )


def test_a_webhook_needs_an_event(admin, webhook):
    nothing = dict.fromkeys(("scored", "confirmed", "alert"), False)
    for page in ("/connections/webhooks/", webhook.get_absolute_url()):
        assert "Choose at least one event" in admin.post(page, {"url": f"{webhook.url}/2"}).text
    assert admin.post("/api/v1/webhooks/", {"url": f"{webhook.url}/2", **nothing}, JSON).status_code == 400
    assert admin.patch(f"/api/v1/webhooks/{webhook.pk}/", nothing, JSON).status_code == 400
    assert Webhook.objects.get().scored


def test_a_test_event_is_signed_and_its_outcome_is_shown(admin, server, webhook):
    assert "accepted the test event" in admin.post(webhook.get_absolute_url(), {"test": ""}, follow=True).text
    assert standardwebhooks.Webhook(webhook.secret).verify(*server.received[0][1:])["type"] == "test"
    server.status, server.extra = 302, {"Location": f"{server.url}/elsewhere"}
    reply = admin.post(f"/api/v1/webhooks/{webhook.pk}/test/")
    assert (reply.status_code, "Redirects are not followed" in reply.text) == (409, True)
    assert len(server.received) == 2


def test_a_reply_that_trickles_is_cut_off(server, webhook, settings):
    settings.LEASE, server.slow_headers = timedelta(seconds=1), 50
    announce()
    deliver()
    assert Delivery.objects.get().reason == "It did not answer within 0.5 seconds."


def test_410_pauses_the_webhook_and_keeps_its_events(admin, server, webhook):
    server.status = 410
    announce(1)
    announce(1)
    deliver()
    deliver()
    assert (len(server.received), alerts()) == (1, {"refused"})
    assert "410 Gone, so it was paused" in admin.text(webhook.get_absolute_url())

    server.status = 204
    admin.post(webhook.get_absolute_url(), {"resume": ""})
    deliver()
    assert (Delivery.objects.filter(status="done").count(), alerts()) == (2, set())


@pytest.mark.parametrize(
    ("header", "waits"),
    [("600", True), ("9" * 40, True), (http_date(4e9), True), ("0", False), ("-5", False), ("soon", False)],
)
def test_retry_after_is_honoured_until_an_admin_overrides_it(admin, server, webhook, header, waits):
    server.status, server.extra = 429, {"Retry-After": header}
    announce()
    deliver()
    server.status = 204
    deliver()
    assert Delivery.objects.get().status == ("queued" if waits else "done")
    assert not Webhook.objects.filter(retry_after__gt=timezone.now() + timedelta(hours=6)).exists()
    admin.post(webhook.get_absolute_url())
    deliver()
    assert Delivery.objects.get().status == "done"


@pytest.mark.parametrize("days_ago", [1, 4], ids=["still tried", "failed"])
def test_a_refused_delivery_does_not_hide_an_outage(server, webhook, days_ago):
    server.status = 400
    announce(days_ago)
    deliver()
    assert alerts() == {"refused"}
    server.status = 503
    announce(1)
    deliver()
    assert alerts() == {"refused", "deliveries"}


def test_a_failed_delivery_can_be_found_and_discarded_and_its_alert_ends(admin, server, webhook):
    announce()
    deliver()
    server.status = 400
    announce(4)
    deliver()
    assert alerts() == {"refused"}
    Delivery.objects.filter(status="failed").update(refused_at=timezone.now() - timedelta(2))
    assert alerts() == set()

    log = f"webhooks/{webhook.pk}/deliveries/"
    assert [each["status"] for each in admin.json(log, status="failed")["results"]] == ["failed"]
    assert admin.get(f"/api/v1/{log}?status=lost").status_code == 400
    page = admin.text(webhook.get_absolute_url(), {"status": "failed"})
    assert ("badge failed" in page, "badge done" in page) == (True, False)
    assert "1 failed" in admin.text(f"{webhook.get_absolute_url()}discard/")
    admin.post(f"{webhook.get_absolute_url()}discard/", {"states": "failed"})
    assert [each["status"] for each in admin.json(log)["results"]] == ["discarded", "done"]


def test_an_error_goes_once_the_destination_answers_or_has_nothing_waiting(admin, server, webhook, archive):
    announce()
    for server.status, problem in ((503, "It answered 503."), (400, "")):
        deliver()
        alerts()
        assert Webhook.objects.get().problem == problem

    nodes.add(archive)
    archive.start()
    for recover in (lambda: admin.post(f"/api/v1/peers/{Peer.objects.get().pk}/echo/"), alerts):
        Peer.objects.update(problem="Nothing answers.", failures=3)
        recover()
        assert Peer.objects.get().problem == ""
