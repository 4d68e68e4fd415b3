import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from tests.support.crowd import crowd
from tests.support.phantom import film
from tests.support.servers import ran_in_own_network, until


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_fifty_clients_at_once_meet_no_error(new_site, stack):
    site = new_site(stack).serve()
    site.wait_until_ready()

    statuses = crowd(site, 50, lambda rounds: rounds < 2)

    assert statuses.total() >= 50 * 2 * 5
    assert set(statuses) <= {200, 201, 202, 409}
    assert "OperationalError" not in site.log


@pytest.mark.parametrize("phase", ["fuzzing", "coverage"])
def test_schemathesis_finds_no_error_or_breach(request, new_site, tmp_path, phase):
    """Run on PostgreSQL, which is stricter than SQLite.

    The test invents DICOM nodes and webhooks, so it runs in a network that has only a loopback interface.
    """
    if ran_in_own_network(request):
        return
    postgres, migrated = map(request.getfixturevalue, ("postgres", "migrated_on_postgres"))
    site = new_site(DATABASE_URL=postgres.new_database(migrated)).serve()
    api = site.api()
    api.upload_batch({f"{n}.png": film(n) for n in range(4)}, site="North")
    for case, label in zip(api.scored(), ("normal", "covid19"), strict=False):
        api.post(f"cases/{case['id']}/reads/", json={"label": label})
    plan = {
        "name": "Study",
        "versions": [api.json("models/1/")["name"]],
        "readers": ["lead"],
        "sample_size": 1,
    }
    assert api.post(f"validations/{api.post('validations/', json=plan).json()['id']}/start/").ok
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{site.url}/api/schema/",
        "--checks",
        checks,
    ]
    options = ["--header", f"Authorization: Token {api.token}", "--seed", "1", "--max-examples", "5"]
    # These would take its own token away.
    options += ["--exclude-operation-id-regex", "tokens_destroy|users_partial_update"]

    done = subprocess.run(
        [*command, *options, "--phases", phase], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout[-6000:]


def test_the_status_page_and_the_banner_follow_the_workers(new_site, visit):
    site = new_site().serve("--no-worker")
    site.add_person("lead", "admin")
    site.api("script").upload(film())
    page = visit(site, "lead")
    page.goto("/status/")

    def tile(name):
        return page.locator(".tile", has=page.get_by_role("heading", name=name, exact=True))

    expect(page.locator("#worker-banner")).to_contain_text("No worker is running")
    expect(tile("Queued")).to_contain_text("1")
    expect(tile("Workers")).to_contain_text("Down")
    assert not site.answers("/readyz")

    site.start_worker()

    expect(page.locator("#worker-banner")).to_be_hidden()
    expect(page.locator("#workers tbody tr")).to_contain_text([re.compile("int8|float")] * 2)
    expect(tile("Queued")).to_contain_text("0")
    assert site.answers("/readyz")
    until(lambda: "Case finished" in site.log)
    records = [json.loads(line) for line in site.log.splitlines() if line.startswith("{")]
    assert {"time", "level", "logger", "case", "status"} <= next(r for r in records if "case" in r).keys()


def test_behind_an_https_proxy(new_site):
    site = new_site(CXRWEB_URL="https://cxr.example.org").serve("--no-worker")
    proxied = {"Host": "cxr.example.org", "X-Forwarded-Proto": "https", "X-Forwarded-For": "127.0.0.9"}

    def get(**headers):
        return requests.get(f"{site.url}/login/", headers=headers, allow_redirects=False)

    assert "no issues" in site.run("check", "--deploy", "--fail-level", "WARNING").stdout
    assert "https://cxr.example.org/setup/" in site.log
    assert get(Host="cxr.example.org").headers["Location"] == "https://cxr.example.org/login/"
    assert "Secure" in get(**proxied).headers["Set-Cookie"]
    assert "Strict-Transport-Security" in get(**proxied).headers
    assert get(**proxied | {"Host": "elsewhere.example.org"}).status_code == 400
