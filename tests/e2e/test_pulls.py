"""Tests that a pull from a faulty archive either retrieves each study or lists the reason why it failed."""

import random
from collections import Counter
from contextlib import closing

import pytest
from playwright.sync_api import expect
from pydicom import uid

from tests.support.pacs import instance
from tests.support.quirky_archive import QuirkyArchive
from tests.support.running import UNGATED
from tests.support.servers import free_port, listens, until

# What the reason must say when the archive always does this with a study's C-MOVE.
REASONS = {
    "nothing": "nothing arrived",
    "abort": "ended the connection",
    0xA701: "busy",
    0xA702: "could not send",
    0xC001: "0xC001",
    "unknown destination": "does not know CXRWEB",
}


@pytest.fixture
def pulling(new_site):
    """Provide a site, its admin's client, and an archive that the site knows as PACS."""
    fast = {"CXRWEB_LEASE_SECONDS": "6", "CXRWEB_PULL_PAUSE_SECONDS": "0"}
    site = new_site(launcher=UNGATED, CXRWEB_DICOM_PORT=str(port := free_port()), **fast).serve()
    until(lambda: listens(port))
    api = site.api()
    with closing(QuirkyArchive(port)) as archive:
        node = {"name": "PACS", "aet": "PACS", "host": "127.0.0.1", "port": archive.port, "sends": "all"}
        api.post("peers/", json=node).raise_for_status()
        yield site, api, archive


def look_up(api, **asked):
    url = f"pulls/{api.post('pulls/', json={'peer': 'PACS', **asked}).json()['id']}/"
    wait_for(api, url)
    return url


def wait_for(api, url):
    until(lambda: api.json(url)["status"] in ("done", "failed"), 400, 0.5)
    assert api.json(url)["status"] == "done"


def outcomes(api, url):
    items = api.json(f"{url}items/", page_size=500)["results"]
    by_number = {int(item["accession"][3:]): (item["state"], item["reason"]) for item in items}
    assert len(by_number) == len(items)
    return by_number


def number_of(study_uid):
    return int(study_uid.removeprefix("2.25.1"))


def test_300_studies_from_an_erratic_archive_through_three_restarts_and_a_kill(pulling):
    site, api, archive = pulling
    dice, lasting, passing = random.Random(20), {}, {}
    for number in range(300):
        taken = {
            "StudyDate": f"2021050{1 + number % 2}",
            "StudyTime": f"{dice.randrange(24):02}{number % 60:02}30",
        }
        archive.add(instance(number, **taken))
        if (luck := dice.random()) < 0.1:
            lasting[number] = dice.choice(list(REASONS))
        elif luck < 0.25:
            passing[dice.choice(["SERIES", "MOVE"]), number] = dice.choice(["abort", 0xA700, 0xC001])

    def quirk_of(level, study_uid, earlier):
        if level == "STUDY":
            return None
        always = lasting.get(number_of(study_uid)) if level == "MOVE" else None
        return always or (None if earlier else passing.get((level, number_of(study_uid))))

    archive.limit, archive.quirk_of = 100, quirk_of
    url = look_up(api, date_from="2021-05-01", date_to="2021-05-02")
    assert api.post(f"{url}fetch/").json()["counts"]["found"] == 300
    for fetched in (30, 80, 130, 180):
        until(lambda: api.json(url)["counts"]["fetched"] >= fetched, 300, 0.2)  # noqa: B023
        if fetched == 130:
            site.kill()
        else:
            site.server.terminate()
            site.server.wait()
        site.serve()
    wait_for(api, url)

    assert set(lasting.values()) == set(REASONS)
    listed = outcomes(api, url)
    assert sorted(listed) == list(range(300))
    for number, (state, reason) in listed.items():
        assert state == ("failed" if number in lasting else "fetched"), (number, reason)
        assert REASONS[lasting[number]] in reason if number in lasting else not reason, (number, reason)
    here = Counter(int(case["accession"][3:]) for case in api.cases())
    assert here == dict.fromkeys(listed.keys() - lasting.keys(), 1)
    assert api.json("peers/1/deliveries/")["count"] == 0


def test_each_study_is_listed_with_what_really_became_of_it(pulling, visit):
    site, api, archive = pulling
    archive.add(instance(1, "hand"), BodyPartExamined="")
    for kind in ("chest", "hand"):
        archive.add(instance(2, kind), BodyPartExamined="")
    archive.add(instance(3, Rows=4000))
    archive.add(instance(4, Modality="XR", SOPInstanceUID="2.25.0404"))
    archive.add(instance(5))
    archive.add(instance(6))
    archive.add(instance(6, "lateral"))
    archive.files["2.25.16"].pop()
    archive.add(instance(7, SOPClassUID=uid.CTImageStorage, Modality="CT"))
    # It is silent for longer than any other request may be, which is two leases.
    archive.quirk_of = lambda level, study_uid, _: 13.0 if (level, study_uid) == ("MOVE", "2.25.15") else None
    url = look_up(api, accessions=[f"ACC{number:04}" for number in range(1, 9)])
    api.post(f"{url}fetch/")
    until(lambda: "several minutes" in outcomes(api, url)[5][1])
    wait_for(api, url)

    expected = {
        1: ("no_chest", "another body part"),
        2: ("fetched", ""),
        3: ("failed", "cut short"),
        4: ("fetched", ""),
        5: ("fetched", ""),
        6: ("failed", "1 of its chest series did not arrive"),
        7: ("no_chest", ""),
        8: ("unknown", ""),
    }
    for number, (state, reason) in outcomes(api, url).items():
        assert (state, expected[number][1] in reason) == (expected.pop(number)[0], True), (number, reason)
    assert (expected, archive.requests["MOVE", "2.25.15"]) == ({}, 1)
    assert "2.25.0404" not in site.log

    archive.add(instance(9))
    url = look_up(api, accessions=["ACC0009"])
    (store := site.data / "files" / "cases").rename(site.data / "away")
    store.touch()
    api.post(f"{url}fetch/")
    site.add_person("chief", "admin")
    (page := visit(site, "chief")).goto(f"/connections/{url}")
    expect(page.get_by_text("file store is down or full. The pull continues")).to_be_visible()
    store.unlink()
    (site.data / "away").rename(store)
    expect(page.locator("#fetched")).to_have_text("1 of 1 studies fetched")
