"""Tests that the server stays available when clients stall, are slow, are numerous or are not signed in."""

import threading
from contextlib import ExitStack

import numpy as np
import psutil
import requests

from tests.support import phantom
from tests.support.hostile import announce_upload, opened, slow_upload
from tests.support.running import UNGATED, Api
from tests.support.servers import until

CROWD = 50


def test_stalled_viewers_slow_uploads_and_archives_keep_nobody_waiting(new_site, visit):
    site = new_site(launcher=UNGATED).serve()
    site.add_person("ada", "reviewer")
    api, page = site.api(), visit(site, "ada")
    case = api.upload(
        phantom.dicom(np.random.default_rng(0).integers(4096, size=(3500, 3500), dtype=np.uint16))
    )
    api.wait()
    until(lambda: page.request.get(f"/cases/{case}/pixels").status == 200)
    session = next(cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "sessionid")
    archive = phantom.archive({"a.png": phantom.film()})
    (pause := site.folder / "archives paused").touch()

    def send_archive():
        Api(site, api.token).upload_batch({"disc.zip": archive})

    senders = [threading.Thread(target=send_archive) for _ in range(12)]
    with ExitStack() as clients:
        for _ in range(CROWD):
            viewer = opened(site, f"GET /cases/{case}/pixels HTTP/1.1\r\nCookie: sessionid={session}")
            assert clients.enter_context(viewer).recv(12) == b"HTTP/1.1 200"
            clients.enter_context(slow_upload(site, api))
        for sender in senders:
            sender.start()
        until(lambda: api.json("batches/")["count"])
        assert page.goto("/cases/").ok
        assert api.upload_batch({"b.png": phantom.film(1)})
        assert psutil.Process(site.child("web").pid).memory_info().rss < 500e6
    pause.unlink()
    for sender in senders:
        sender.join()
    assert api.json("batches/")["count"] == len(senders) + 1


def test_a_strangers_upload_is_refused_from_its_header(new_site, visit):
    site = new_site().serve("--no-worker")
    site.add_person("ada", "clinician")
    for stranger in (requests.Session(), Api(site, "no such token")):
        assert announce_upload(site, stranger, "batches/", 10**10) == (401, "Sign in, or send a valid token.")

    page = visit(site, "ada")
    page.route("**/worker-banner/", lambda route: route.abort())  # or its poll would notice first
    page.context.clear_cookies(name="sessionid")
    page.set_input_files(
        "#files", {"name": "a.dcm", "mimeType": "application/dicom", "buffer": bytes(30_000_000)}
    )
    page.get_by_role("link", name="Sign in again in a new tab").wait_for()
