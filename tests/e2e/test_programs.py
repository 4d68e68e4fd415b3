"""Tests integration with a webhook receiver, and with an API client that is generated from the schema."""

import importlib
import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image
from standardwebhooks import Webhook

from tests.support.phantom import film
from tests.support.running import UNGATED, Api
from tests.support.servers import free_port, until


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        mood = hook.moods.pop(0) if hook.moods else 204
        hook.paths.add(self.path)
        if mood == "slow":
            hook.is_stalled.set()
            hook.goes_on.wait()
            return
        if mood == 204:
            hook.events[self.headers["webhook-id"]] = Webhook(hook.secret).verify(body, dict(self.headers))
        self.send_response(mood)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_receiver_that_is_down_slow_or_failing_gets_every_event_through_a_kill(new_site):
    site, port = new_site(launcher=UNGATED, CXRWEB_LEASE_SECONDS="6").serve(), free_port()
    secret, api = site.run("add_webhook", f"http://127.0.0.1:{port}/hook").stdout.splitlines()[-1], site.api()
    cases = [api.upload(film(number), patient_id="PLANTED") for number in range(4)]
    api.wait()
    until(lambda: api.json("webhooks/")["results"][0]["problem"])

    with ThreadingHTTPServer(("127.0.0.1", port), Receiver) as hook:
        hook.secret, hook.events, hook.paths, hook.moods = secret, {}, set(), ["slow", 500, 307]
        hook.is_stalled, hook.goes_on = threading.Event(), threading.Event()
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        api.post("webhooks/1/retry/")
        assert hook.is_stalled.wait(120)
        cases.append(api.post("cases/?wait=20", files={"image": film(9)}).json()["id"])
        api.post(f"cases/{cases[0]}/reads/", json={"label": "normal"})
        site.kill()
        hook.goes_on.set()
        site.serve()
        until(lambda: api.json("webhooks/")["results"][0]["deliveries"]["done"] == 6, pause=0.5)
        hook.shutdown()

    told = sorted((event["type"], event["data"]["id"]) for event in hook.events.values())
    assert told == sorted([("confirmed", cases[0]), *(("scored", case) for case in cases)])
    assert {(*event, *event["data"]) for event in hook.events.values()} == {
        ("type", "timestamp", "data", "id")
    }
    assert hook.paths == {"/hook"}


@pytest.fixture
def generated(tmp_path, monkeypatch):
    def generate(api):
        (schema := tmp_path / "schema.json").write_bytes(
            api.get(f"{api.site.url}/api/schema/", headers={"Accept": "application/json"}).content
        )
        (settings := tmp_path / "settings.yaml").write_text(
            "post_hooks: []\n"
            "content_type_overrides: {image/png: application/octet-stream, "
            "application/dicom: application/octet-stream}"
        )
        options = [
            "--path",
            schema,
            "--config",
            settings,
            "--meta",
            "none",
            "--output-path",
            tmp_path / "generated",
        ]
        subprocess.run(
            [
                Path(sys.executable).with_name("openapi-python-client"),
                "generate",
                "--fail-on-warning",
                *options,
            ],
            check=True,
        )
        monkeypatch.syspath_prepend(tmp_path)
        return lambda name: importlib.import_module(f"generated.{name}")

    return generate


def test_a_generated_client_does_the_job_and_misses_no_change(
    new_site, postgres, migrated_on_postgres, generated
):
    site = new_site(launcher=UNGATED, DATABASE_URL=postgres.new_database(migrated_on_postgres)).serve()
    api = site.api()
    part = generated(api)
    client, models = part("client").AuthenticatedClient(site.url, api.token), part("models")
    site.wait_until_ready()

    image = part("types").File(io.BytesIO(film()), "a.png", "image/png")
    case = part("api.cases.cases_create").sync(
        client=client, body=models.NewCaseRequest(image=image), wait=20
    )
    assert (case.status, bool(case.prediction.model_version)) == ("scored", True)
    heat_map = part("api.cases.cases_heat_map_retrieve").sync(case.id, client=client).payload
    assert Image.open(heat_map).size == (896, 1024)
    read = part("api.cases.cases_reads_create").sync(
        case.id, client=client, body=models.ReadRequest(models.Answer.NORMAL)
    )
    assert read.label == "normal"

    def write(first):
        own = Api(site, api.token)
        for number in range(first, first + 6):
            url = f"cases/{own.upload(film(number))}/"
            own.post(f"{url}reads/", json={"label": "covid19"})
            own.delete(url) if number % 3 == 0 else own.patch(url, json={"site": f"Site {number}"})
        own.wait()

    mirror, cursor = {}, 0
    with ThreadPoolExecutor(4) as writers:
        writing, was_done = [writers.submit(write, 10 * each) for each in range(1, 5)], False
        while not was_done:
            was_done = all(each.done() for each in writing)
            reply = part("api.changes.changes_retrieve").sync(client=client, since=cursor)
            for change in reply.changes:
                now = part("api.cases.cases_retrieve").sync(change.id, client=client)
                mirror[str(change.id)] = (
                    (now.status, now.confirmed_label, now.site) if hasattr(now, "site") else None
                )
            cursor = reply.cursor
    for each in writing:
        each.result()
    truth = {each["id"]: (each["status"], each["confirmed_label"], each["site"]) for each in api.cases()}
    assert ({key: value for key, value in mirror.items() if value}, len(truth)) == (truth, 1 + 4 * 4)
