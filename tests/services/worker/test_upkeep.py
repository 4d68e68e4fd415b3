import os
import shutil
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import OperationalError
from django.utils import timezone

from classifier.models import Case, Worker
from classifier.network.scoring import Scorer
from classifier.services.site import health
from classifier.services.worker import scoring_loop, sweep, upkeep
from classifier.views import case_list
from tests.support import records
from tests.support.phantom import film


def test_a_clock_that_is_set_back_hides_no_dead_worker(worker, admin):
    worker.active_model()
    later = timezone.now() + timedelta(days=1)
    Worker.objects.update(seen_at=later)
    Case.objects.filter(pk=records.queued().pk).update(status="running", claim=worker.id, lease_until=later)
    sweep.sweep()
    assert (Case.objects.get().status, health.scoring_problem()) == ("queued", health.NO_WORKER)


@pytest.mark.parametrize("was_dropped", [False, True])
def test_a_worker_that_wakes_from_sleep_is_ready_again_on_its_next_turn(worker, was_dropped):
    scoring_loop.score_for_a_turn(worker)
    Worker.objects.update(seen_at=timezone.now() - timedelta(days=1))
    if was_dropped:
        Worker.objects.all().delete()

    scoring_loop.score_for_a_turn(worker)

    assert Worker.objects.ready().get().pk == worker.id


def test_a_worker_whose_engine_cannot_load_shows_as_broken(worker, admin, monkeypatch):
    def load(*_):
        raise RuntimeError("out of memory on the card")

    monkeypatch.setattr(Scorer, "load", load)
    Worker.objects.all().delete()
    scoring_loop.score_for_a_turn(type(worker)(worker.options))
    assert "RuntimeError: out of memory on the card" in health.scoring_problem()


def test_a_filling_disk_refuses_films_first_and_then_gives_up_its_reserve(
    admin, settings, tmp_path, monkeypatch
):
    settings.DATA_DIR = tmp_path
    upkeep.keep_reserve()
    for free, is_kept in ((100_000_000, True), (0, False)):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        upkeep.keep_reserve()
        assert (tmp_path / "reserve").exists() is is_kept
        assert admin.post("/api/v1/cases/", {"image": records.file_of(film())}).status_code == 503


def test_a_page_that_meets_a_full_disk_says_so(admin, monkeypatch):
    def fail(*_):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(case_list.Listing, "of", fail)
    reply = admin.get("/cases/")
    assert (reply.status_code, "The disk is full" in reply.text) == (503, True)


def test_settings_close_an_open_folders_database_and_verify_redis(tmp_path):
    (tmp_path / "cxrweb.sqlite3-wal").touch(0o644)
    variables = os.environ | {"CXRWEB_DATA_DIR": str(tmp_path), "REDIS_URL": "rediss://127.0.0.1/0"}
    script = "from cxrweb.celery import app; print(app.connection().ssl['ssl_cert_reqs'].name)"
    assert subprocess.check_output([sys.executable, "-c", script], env=variables).split() == [
        b"CERT_REQUIRED"
    ]
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("*.sqlite3*")} == {0o600}
