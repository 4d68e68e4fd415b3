"""Tests that the current code opens a site that was filled by release 0.1.0."""

import csv
import json

import pytest
from playwright.sync_api import expect

from tests.support.phantom import film
from tests.support.releases import as_before, await_backfills, launcher_of
from tests.support.resending import image
from tests.support.running import UNGATED, Api

STATE = """
import json
print(json.dumps({str(case.uuid): case.patient_key % 5 == 0 for case in Case.objects.all()}))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return launcher_of("0.1.0", tmp_path_factory.mktemp("released"))


def use(site):
    """Fill the site, and return its clients and its cases, keyed by what is special about each case."""
    lead, ada, ben = site.api(), site.api("ada", "reviewer"), site.api("ben", "reviewer")
    films = {
        "plain": image(0),
        "same patient": image(1),
        "original": image(2),
        "copy": image(2, "JPEG 2000"),
        "conflict": image(0, "new UIDs", PatientID="MRN0099"),
        "stranger": image(4, "anonymised"),
        "another stranger": image(6, "anonymised"),
        "damaged": image(8)[:3000],
        "held": image(10, Modality="CT"),
    }
    cases = {name: lead.upload(data, f"{name}.dcm") for name, data in films.items()}
    cases["imported"] = lead.upload(film(), "Müller.png", patient_id="007", site="North")
    lead.wait()
    for person, name, label in (
        (ada, "plain", "pneumonia"),
        (ada, "plain", "normal"),
        (lead, "same patient", "covid19"),
        (ada, "original", "covid19"),
        (ada, "copy", "covid19"),
        (ben, "copy", "covid19"),
        (ben, "stranger", "other_finding"),
    ):
        person.post(f"cases/{cases[name]}/reads/", json={"label": label, "note": name}).raise_for_status()
    sheet = lead.post("label-imports/", files={"file": "file,label,pcr\nMüller.png,covid,positive\n"}).json()
    lead.post(f"label-imports/{sheet['id']}/apply/").raise_for_status()
    lead.post("reports/", json={"title": "Before"}).raise_for_status()
    return lead, cases


def state_of(site, token, cases):
    api = Api(site, token)
    export = csv.DictReader(api.get("export/").content.decode("utf-8-sig").splitlines())
    rows, held_out = {row["case_id"]: row for row in export}, json.loads(site.query(STATE))
    kept = ("id", "status", "prediction", "confirmed_label", "confirmed_by", "pcr", "created_at")
    frozen = ("id", "title", "created_at", "figures")
    state = {
        "reports": [{field: each[field] for field in frozen} for each in api.json("reports/")["results"]]
    }
    for name, uuid in cases.items():
        case = api.json(f"cases/{uuid}/")
        state[name] = {field: case[field] for field in kept} | {
            "reads": api.json(f"cases/{uuid}/reads/"),
            "pseudonym": rows[case["id"]]["patient"],
            "blind_label": rows[case["id"]]["blind_label"],
            "held_out": held_out[case["id"]],
            "original": api.get(f"cases/{uuid}/original/").content,
        }
    return state


def check(site, token, cases, before):
    site.serve()
    await_backfills(site)
    after, api = as_before(state_of(site, token, cases), before), Api(site, token)

    for name in ("reports", "plain", "same patient", "conflict", "held", "imported"):
        assert after[name] == before[name], name
    assert after["copy"] == after["original"] | {"original": before["copy"]["original"]}
    assert [(read["note"], read["blind"]) for read in after["original"]["reads"]] == [
        (read["note"], read["blind"]) for name in ("original", "copy") for read in before[name]["reads"]
    ]
    strangers = ("stranger", "another stranger")
    assert len({before[name]["pseudonym"] for name in strangers}) == 1
    assert len({after[name]["pseudonym"] for name in strangers}) == 2
    for name in (*strangers, "original"):
        assert after[name] | {"pseudonym": "", "reads": []} == before[name] | {"pseudonym": "", "reads": []}
    assert api.json(f"cases/{cases['damaged']}/")["patient_id"] == "MRN0004"
    assert api.json(f"cases/{cases['conflict']}/")["in_conflict"]
    assert api.json("metrics/")["n"] == 4
    assert api.post("cases/search/", json={"text": "MULLER"}).json()["count"] == 1

    again, new = api.upload(image(1, "new UIDs")), api.upload(film(1))
    api.wait()
    assert api.json(f"cases/{again}/")["id"] == cases["same patient"]
    versions = {api.json(f"cases/{each}/")["prediction"]["model_version"] for each in (new, cases["plain"])}
    assert len(versions) == 1
    return api


def switch_model(site, page, api, case):
    before = api.json(f"cases/{case}/")["prediction"]
    page.goto("/models/")
    page.get_by_role("link", name="Built-in model 1").click()
    expect(page.get_by_role("heading", name="Limits")).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="New: see what it changes").click()
    expect(page.locator("#why-switch")).to_contain_text("with other findings from rsna, compared with")
    page.get_by_role("button", name="Score them in the background").click()
    await_backfills(site)
    page.reload()
    expect(page.locator("#backfill .big")).to_have_text("0")
    assert api.json(f"cases/{case}/")["prediction"] == before


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_a_released_site_and_its_backup_open_whole(new_site, released, tmp_path, visit, stack):
    site = new_site(stack, launcher=released, ORT_DISABLE_TELEMETRY="1").serve()
    lead, cases = use(site)
    before = state_of(site, lead.token, cases)
    site.run("backup", tmp_path / "old.zip")
    site.kill()

    site.launcher = UNGATED
    api = check(site, lead.token, cases, before)
    site.add_person("chief", "admin")
    switch_model(site, visit(site, "chief"), api, cases["plain"])
    site.kill()
    restored = new_site(stack, bare=True, launcher=UNGATED)
    restored.run("restore", tmp_path / "old.zip")
    check(restored, lead.token, cases, before)
