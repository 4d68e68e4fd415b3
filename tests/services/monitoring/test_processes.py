"""The site notices a missing process or a full disk, and says so wherever an admin might look."""

import socket
from datetime import timedelta
from importlib.metadata import version
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import uuid4

import pytest
from django.conf import settings as site_settings
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from classifier.models import Alert, Process
from classifier.services.monitoring import disk, processes
from classifier.services.monitoring.watch import Watch
from classifier.services.site import accounts, health
from tests.support.servers import ROOT

Part = Process.Part


def process(part, leases_ago=0, **fields):
    seen_at = timezone.now() - leases_ago * site_settings.LEASE
    return Process.objects.create(
        **{"id": uuid4(), "part": part, "host": socket.gethostname(), "pid": 1, "seen_at": seen_at, **fields}
    )


def red():
    return {check.name for check in health.checks() if not check.ok} - {"workers"}


def open_alerts():
    return sorted(Alert.objects.filter(ending="").values_list("kind", "subject"))


@pytest.mark.parametrize("end", [{"leases_ago": 2}, {"state": "stopped"}, {"state": "crashed"}])
def test_an_ended_sweep_and_receiver_are_reported(admin, end):
    process(Part.SWEEP, **end)
    process(Part.RECEIVER, **end)

    assert red() >= {"sweep", "receiver"}
    ready = admin.get("/readyz").json()
    assert (ready["sweep"], ready["receiver"]) == (False, False)
    assert "The DICOM receiver is not running." in admin.text("/status/")
    with pytest.raises(CommandError):
        call_command("check_health", "sweep")

    processes.Heartbeat(Part.SWEEP)()
    admin.post("/status/forget/", {"part": "receiver"})
    assert red() == set()
    call_command("check_health", "sweep")


def test_a_containers_check_is_not_satisfied_by_another_machines_sweep(site):
    process(Part.SWEEP, host="elsewhere")
    assert red() == set()
    with pytest.raises(CommandError):
        call_command("check_health", "sweep")


def test_a_lost_worker_is_reported_until_a_new_one_replaces_it(site):
    process(Part.SWEEP)
    survivor = processes.Heartbeat(Part.WORKER)
    survivor.started_at -= timedelta(days=1)
    process(Part.WORKER, 3, state="stopped")
    assert red() == set()
    process(Part.WORKER, 3)
    survivor()
    assert red() == {"processes"}
    processes.Heartbeat(Part.WORKER)()
    assert red() == set()


def test_the_web_server_raises_and_emails_the_alert_for_a_dead_sweep(site, settings, mailoutbox):
    settings.SMTP_URL, settings.ALERT_EMAILS = "smtp://localhost", ["pacs@example.org"]
    process(Part.SWEEP, 3)
    watch = Watch()
    watch.stand_in()
    assert open_alerts() == []
    watch.stand_in()
    assert open_alerts() == [("process", "sweep")]
    assert ["The sweep is not running." in mail.body for mail in mailoutbox] == [True]
    processes.Heartbeat(Part.SWEEP)()
    Watch()()
    assert open_alerts() == []


@pytest.mark.parametrize(("free", "total", "is_low"), [(3, 500, True), (50, 5000, False), (3, 20, False)])
def test_low_disk_space_is_an_alert(admin, monkeypatch, free, total, is_low):
    process(Part.SWEEP)
    monkeypatch.setattr(
        disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=free * 1e9, total=total * 1e9)
    )
    for watch in [Watch()] * 2:
        watch()
    assert open_alerts() == [("disk", "")] * is_low
    assert red() == ({"disk"} if is_low else set())
    assert "disk" not in admin.get("/readyz").json()


def test_connections_shows_the_receiver_only_while_it_runs(admin, settings):
    settings.DICOM_PORT = 11112
    assert "Not running" in admin.text("/connections/")
    assert "receiver" not in red()
    process(Part.RECEIVER)
    assert "Not running" not in admin.text("/connections/")


def test_prometheus_is_not_redirected_to_https(admin, settings):
    settings.SECURE_SSL_REDIRECT = True
    token = accounts.create_token(admin.user, "prometheus", scope="metrics")
    direct = Client(headers={"Authorization": f"Bearer {token}"})
    assert [direct.get(path).status_code for path in ("/metrics", "/status/")] == [200, 301]
    assert Client().get("/metrics").status_code == 401


def test_billiard_is_pinned_to_the_version_whose_internals_are_patched():
    assert f"billiard=={version('billiard')}\n" in (ROOT / "requirements.txt").read_text()
    major, minor, _ = version("billiard").split(".")
    assert (
        f'"billiard>={version("billiard")},<{major}.{int(minor) + 1}"'
        in (ROOT / "pyproject.toml").read_text()
    )


def test_a_process_whose_work_is_stuck_stops_its_heartbeat(site, settings, monkeypatch):
    beats = []
    monkeypatch.setattr(processes, "repeat_in_background", lambda beat, *_: beats.append(beat) or Mock())
    with processes.running(Part.SWEEP, [chore := processes.Chore(lambda: None)]):
        Process.objects.update(seen_at=timezone.now() - timedelta(hours=1))
        chore._finished_at -= 21 * settings.LEASE.total_seconds()
        beats[0]()
        assert "sweep" in red()
        chore()
        beats[0]()
        assert "sweep" not in red()
