"""The guide to vendors' results, followed in a browser on a real site."""

import re

from playwright.sync_api import expect

from tests.e2e.test_pacs import receiving_site
from tests.support import pacs
from tests.support import vendor_reports as sr
from tests.support.browsing import choose_files, serious_faults
from tests.support.report_texts import CLEAR, PNEUMONIA

STUDIES = range(1, 25)
ILL = STUDIES[:12]
# The product that gives scores misses these, and the one that lists its findings calls this one wrongly.
MISSED, OVERCALLED = ILL[:3], STUDIES[-1]
VERSIONS = "acme-scorer-1-0", "acme-lister-1-0"


def scorer(study):
    score = 70 + study if study in ILL and study not in MISSED else study
    return sr.report(study, sr.number("Consolidation score", score), product="Scorer")


def lister(study):
    content = [sr.summary(), sr.found(sr.PNEUMONIA)] if study in (*ILL, OVERCALLED) else []
    return sr.report(study, *content or [sr.summary("111241", "Without findings")], product="Lister")


def test_two_vendors_reports_arrive_are_mapped_and_are_compared(new_site, visit, tmp_path):
    site = receiving_site(new_site)
    api = site.api("script")
    site.run("add_peer", "PACS", "--aet", "PACS", "--host", "127.0.0.1", "--port", 104)
    site.add_person("lead", "admin")
    objects = [*map(scorer, STUDIES), *map(pacs.instance, STUDIES), *map(lister, STUDIES[1:])]
    assert set(pacs.c_store(site.dicom_port, *objects)) == {0}
    texts = [
        {"accession": f"ACC{each:04}", "report": PNEUMONIA if each in ILL else CLEAR} for each in STUDIES
    ]
    api.post("radiology-reports/", json=texts).raise_for_status()
    api.wait()
    page = visit(site, "lead")

    page.goto("/upload/")
    choose_files(page, {"result.dcm": lister(STUDIES[0])})
    expect(page.locator("#count-result")).to_have_text("1 Result")

    page.goto("/vendors/")
    page.get_by_role("link", name="Map Acme Scorer 1.0").click()
    concept = page.get_by_role("group", name="Consolidation score")
    expect(concept).to_contain_text("from 1 to 82")
    concept.get_by_label("Finding").select_option("Pneumonia")
    for label, value in (("Lowest score", "0"), ("Highest score", "100"), ("Positive from", "50")):
        concept.get_by_label(label).fill(value)
    assert serious_faults(page) == []
    page.get_by_role("button", name="Save and apply").click()
    page.get_by_role("link", name="Map Acme Lister 1.0").click()
    expect(page.get_by_label("Finding", exact=True)).to_have_value("pneumonia")
    page.get_by_label("does not mention is absent").check()
    page.get_by_role("button", name="Save and apply").click()
    expect(page.locator("#products .badge")).to_have_text(["Mapped"] * 2)
    assert serious_faults(page) == []

    for version, accuracy in zip(VERSIONS, ("87.5%", "95.8%"), strict=True):
        page.goto(f"/dashboard/?version={version}&target=pneumonia&reference=report")
        expect(page.locator("#accuracy")).to_contain_text(accuracy)
    page.goto("/models/compare/?version={}&version={}&target=pneumonia&reference=report".format(*VERSIONS))
    expect(page.locator("#figures")).to_contain_text(re.compile(r"75\.0%.*91\.7%|91\.7%.*75\.0%", re.DOTALL))
    expect(page.locator("#disagreements")).to_contain_text("disagree on 4 images")

    site.run("backup", tmp_path / "backup.zip")
    restored = new_site(bare=True)
    restored.run("restore", tmp_path / "backup.zip")
    again = restored.serve("--no-worker").api("checker")
    assert again.json("vendor-products/") == api.json("vendor-products/")
    asked = {"version": VERSIONS[0], "target": "pneumonia", "reference": "report"}
    assert again.json("metrics/", **asked) == api.json("metrics/", **asked)
