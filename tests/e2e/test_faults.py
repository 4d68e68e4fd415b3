"""Tests that a site recovers unaided from faults that occur during a batch, uploads and reads."""

import itertools
import json
import resource
import signal
import sys
import threading
from contextlib import closing, contextmanager, suppress

import psutil
import pytest
import requests

from tests.support import phantom
from tests.support.phantom import film
from tests.support.running import UNGATED
from tests.support.servers import Postgres, until

BATCH = 40
BEFORE_THE_FAULT = 10
ON_BOTH_STACKS = pytest.mark.parametrize("stack", ["embedded", "hospital"])


class Department:
    """A busy site, with a record of every upload and read that it has acknowledged."""

    def __init__(self, site, stack):
        self.site, self.stack = site, stack
        self.uploaded, self.read, self.errors = set(), set(), []
        self.api = site.api()
        self.seeds = itertools.count()
        self.start()

    def start(self):
        if self.stack == "hospital":
            self.site.serve("--no-worker")
            self.workers = [self.site.start_worker("--processes", 1, "--queue", "scoring") for _ in range(2)]
        else:
            self.site.serve()
        until(lambda: self.site.log.count("Model loaded") >= 2 and self.site.answers("/readyz"))

    def begin_batch(self, **extra):
        """Start a batch, and return while most of it is still unscored, however fast the workers are."""
        (pause := self.site.folder / "paused").touch()
        films = {
            f"{n}.png": film(next(self.seeds)) + (b"wait while paused" if n >= BEFORE_THE_FAULT else b"")
            for n in range(BATCH)
        }
        batch = self.api.upload_batch({"films.zip": phantom.archive(extra | films)})
        listed = self.api.json(f"batches/{batch}/files/", page_size=500)["results"]
        self.uploaded |= {file["case"] for file in listed}
        until(lambda: self.api.count("running"))
        assert self.api.count("queued")
        pause.unlink()

    def upload_and_read(self):
        """Upload one image, and return whether the server acknowledged it."""
        with suppress(requests.ConnectionError):
            reply = self.api.post("cases/", files={"image": film(next(self.seeds))})
            if reply.status_code != 202:
                self.errors.append((reply.status_code, reply.text))
                return False
            self.uploaded.add(case := reply.json()["id"])
            if self.api.post(f"cases/{case}/reads/", json={"label": "normal"}).status_code == 201:
                self.read.add(case)
            return True
        return False

    @contextmanager
    def in_mid_batch(self):
        done = threading.Event()

        def carry_on():
            while not done.wait(0.4):
                self.upload_and_read()

        assert self.upload_and_read()
        colleague = threading.Thread(target=carry_on)
        colleague.start()
        try:
            self.begin_batch()
            yield
        finally:
            done.set()
            colleague.join()

    def assert_nothing_lost(self, failed=0):
        self.site.wait_until_ready()
        assert self.upload_and_read()
        self.api.wait()
        cases = {case["id"]: case for case in self.api.cases()}
        statuses = [case["status"] for case in cases.values()]
        assert self.uploaded <= set(cases)
        assert (set(statuses) - {"scored", "held", "failed"}, statuses.count("failed")) == (set(), failed)
        assert int(self.site.query("print(Prediction.objects.count())")) == statuses.count("scored")
        assert self.read
        assert {cases[case]["confirmed_label"] for case in self.read} == {"normal"}
        for status, text in self.errors:
            assert status == 503, text
            assert "Try again" in json.loads(text)["detail"]


@pytest.fixture
def department(new_site, stack):
    return Department(new_site(stack, launcher=UNGATED, CXRWEB_LEASE_SECONDS="10"), stack)


@ON_BOTH_STACKS
def test_a_worker_is_killed(department, stack):
    with department.in_mid_batch():
        worker = department.workers[0] if stack == "hospital" else department.site.child("worker")
        for process in (*worker.children(recursive=True), worker):
            process.kill()

    department.assert_nothing_lost()


@ON_BOTH_STACKS
def test_everything_is_killed(department):
    with department.in_mid_batch():
        department.site.kill()
        department.start()

    department.assert_nothing_lost()


@pytest.mark.parametrize("stack", ["hospital"])
def test_redis_goes_silent_then_stops_and_comes_back_empty(department, redis):
    with department.in_mid_batch():
        redis.process.send_signal(signal.SIGSTOP)
        until(lambda: not department.api.count("running"))
        assert department.upload_and_read()
        redis.process.send_signal(signal.SIGCONT)
        department.begin_batch()
        redis.close()
        assert not department.site.answers("/readyz")
        until(lambda: not department.api.count("running"))
        assert department.upload_and_read()
    redis.start()

    assert department.errors == []
    department.assert_nothing_lost()


class TestPostgresCrash:
    @pytest.fixture
    def postgres(self):
        """Replace the shared server, which runs without fsync, by one that is as durable as a site's."""
        with closing(Postgres()) as server:
            yield server

    @pytest.mark.parametrize("stack", ["hospital"])
    def test_postgresql_restarts(self, department, postgres):
        with department.in_mid_batch():
            postgres.crash()
            try:
                assert not department.upload_and_read()
                assert department.site.answers("/healthz")
                until(lambda: "A heartbeat was missed" in department.site.log)
            finally:
                postgres.start()

        department.assert_nothing_lost()


@pytest.mark.parametrize("stack", ["hospital"])
def test_the_object_store_fails(department, s3):
    with department.in_mid_batch():
        s3.reachable = False
        try:
            assert not department.upload_and_read()
            until(lambda: "Storage failed" in department.site.log)
        finally:
            s3.reachable = True

    department.assert_nothing_lost()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
@pytest.mark.parametrize("stack", ["embedded"])
def test_the_disk_fills_under_the_files_the_database_and_the_broker(department):
    def limit_files(size):
        for process in department.site.family():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with department.in_mid_batch():
        limit_files(0)
        until(lambda: len(department.errors) >= 8)
        limit_files(resource.RLIM_INFINITY)

    department.assert_nothing_lost()


@ON_BOTH_STACKS
def test_messages_are_delivered_many_times(department):
    with department.in_mid_batch():
        department.site.query("from classifier.services.shared.wakeups import wake\nwake('scoring', 100)")

    department.assert_nothing_lost()
    finished = [
        json.loads(line)["case"] for line in department.site.log.splitlines() if "Case finished" in line
    ]
    assert len(finished) == len(set(finished)) >= BATCH


@ON_BOTH_STACKS
def test_a_file_kills_the_decoder(department):
    department.begin_batch(**{"killer.png": film() + b"abort the decoder"})

    department.assert_nothing_lost(failed=1)
    assert "stopped three times" in department.api.json("cases/", status="failed")["results"][0]["reason"]


@pytest.mark.parametrize("stack", ["embedded"])
def test_ctrl_c_leaves_no_case_half_done(department):
    with department.in_mid_batch():
        department.site.server.send_signal(signal.SIGINT)
        assert department.site.server.wait(60) == 0

    left = "print(Case.objects.filter(status='running').count(), Worker.objects.count())"
    assert department.site.query(left) == "0 0"
