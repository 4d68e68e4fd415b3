"""Checks the validations, reports and scores from release 0.2.0 after an upgrade to the current code."""

import csv
import hashlib
import json
from copy import deepcopy
from datetime import date, timedelta

import pytest
import requests

from tests.support.old_studies import COHORT, LABELS, OTHER_FINDING, VENDORS
from tests.support.releases import as_before

# Both releases can run this. It prints the rows that the API does not show in full.
STORED = """
import json
CohortCase = ValidationRead.member.field.related_model
tables = {
    Report: ("uuid", "title", "user", "created_at", "validation", "body", "figures", "withdrawal__reason"),
    ValidationRead: (
        "member__validation", "member__case", "participant", "kind", "label", "note", "blind", "confidence",
        "seconds", "created_at", "superseded_at", "undone",
    ),
    CohortCase: ("validation", "case", "exclusion", "disputed"),
    Participant: ("validation", "user", "reads", "adjudicates", "number", "finished_at"),
    Validation: ("locked",),
}
rows = {kind: list(kind.objects.order_by("pk").values("pk", *names)) for kind, names in tables.items()}
named = {"CohortCase" if kind is CohortCase else kind.__name__: each for kind, each in rows.items()}
print(json.dumps(named, default=str))
"""
NEW_RECORDS = """
import json
tables = (Finding, CaseFinding, Score, CohortCase, Amendment, Report, FrozenExport, FrozenRows)
print(json.dumps({kind.__name__: list(kind.objects.order_by("pk").values()) for kind in tables}, default=str))
"""
SIGN_IN = """
import json
from django.test import Client
browser = Client()
browser.force_login(User.objects.get(username="lead"), "django.contrib.auth.backends.ModelBackend")
print(json.dumps({name: cookie.value for name, cookie in browser.cookies.items()}))
"""
SHIPPED = [
    *("pneumonia", "covid19", "opacity", "effusion", "pneumothorax"),
    *("nodule", "cardiomegaly", "edema", "atelectasis", "tuberculosis"),
]
ADDED_AMENDMENTS = {
    "drifted": ["Took in the references of 1 image, added or changed after the start"],
    "imported": ["Took in the references of 1 image, added or changed after the start"],
    "running": ["Took in 1 score, imported after the start"],
}
# Maps the name of each frozen report to the name of its validation.
FROZEN = {"withdrawn": "read", "read": "read", "imported": "imported", "drifted": "drifted"}


def assert_same(now, before, name):
    assert as_before(now, before) == before, f"{name} was\n{before}\nand is now\n{now}"


def download(studies, path):
    reply = studies.lead.get(path)
    assert reply.status_code == 200, reply.text
    return reply.content


def vendor_of(studies, name):
    """Return a vendor's results. The figures for women leave out the image with another finding."""
    lead = studies.lead
    export = download(studies, f"export/?{COHORT}&version={name}").decode("utf-8-sig")
    listed = lead.json(f"cases/?{COHORT}", version=name)["results"]
    return {
        "predictions": {case["id"]: case["prediction"] for case in listed},
        "export": {row["case_id"]: row for row in csv.DictReader(export.splitlines())},
        "metrics": lead.json(f"metrics/?{COHORT}", version=name),
        "women's metrics": lead.json(f"metrics/?{COHORT}", version=name, sex="F"),
        "women's curves": lead.json(f"metrics/curves/?{COHORT}", version=name, sex="F"),
    }


def state_of(studies):
    lead, paths = studies.lead, studies.validations
    return {
        "stored": json.loads(lead.site.query(STORED)),
        "validations": {name: lead.json(f"{path}/") for name, path in paths.items()},
        "reports": lead.json("reports/")["results"],
        "exports": {name: download(studies, f"{paths[name]}/export/") for name in set(FROZEN.values())},
        "models": lead.json("models/")["results"],
        "vendors": {name: vendor_of(studies, name) for name in VENDORS},
    }


def check_intact(studies, before):
    """Check all that an upgrade must keep, on a site that nobody has changed since."""
    now = state_of(studies)
    for table, rows in before["stored"].items():
        assert now["stored"][table] == rows, f"{table} was\n{rows}\nand is now\n{now['stored'][table]}"
    for name, old in before["validations"].items():
        new, kept = now["validations"][name], len(old["amendments"])
        added, new["amendments"] = new["amendments"][kept:], new["amendments"][:kept]
        assert_same(new, old, name)
        assert new["targets"] == [old["target"]]
        assert [each["change"] for each in added] == ADDED_AMENDMENTS.get(name, [])
    assert_same(now["reports"], before["reports"], "reports")
    shipped, *earlier = now["models"]
    assert (shipped["origin"], shipped["active"]) == ("shipped", False)
    assert_same(earlier, before["models"], "models")
    assert {each["threshold"] for each in now["models"]} == {None, 0.3, 0.4, 0.5}
    kinds = {each["name"]: each["kind"] for each in now["models"]}
    assert [kinds[name] for name in ("Acme", "Three Classes")] == ["imported_scores", "imported_classes"]
    assert {each["label"] for each in now["models"] if each["kind"] == "vgg16"} == {
        "Built-in model 1",
        "Built-in model 1, COVID-19 threshold 30%",
        "Built-in model 2",
    }
    for name in VENDORS:
        check_vendor(studies, name, now["vendors"][name], before["vendors"][name])
    check_exports(studies, before)
    check_pages(studies, before)
    assert [each["code"] for each in studies.lead.json("findings/")["results"]] == SHIPPED
    users = studies.lead.json("users/")["results"]
    assert {each["role"] for each in users} >= {"admin", "reviewer"}
    assert all(each["reads_blind"] for each in users)


def check_vendor(studies, name, now, before):
    """Check that the only change is that an image with another finding now counts as a negative."""
    other, expected = studies.cases[OTHER_FINDING], deepcopy(before)
    matrix = expected.pop("metrics")["confusion_matrix"]
    if name != "Three Classes":
        assert before["export"][other]["standing"] == "other_finding"
        expected["export"][other]["standing"] = "counted"
        matrix[0][1] += 1
    assert now["metrics"]["confusion_matrix"] == matrix
    assert now["women's metrics"]["n"] == 6
    for part, old in expected.items():
        assert_same(now[part], old, f"{name}: {part}")


def check_exports(studies, before):
    """Check that each export is what release 0.2.0 gave, and that its checksum is the printed one."""
    bodies = {f"reports/{each['uuid']}": each["body"] for each in before["stored"]["Report"]}
    for name, validation in FROZEN.items():
        report, exported = studies.reports[name], before["exports"][validation]
        assert download(studies, f"{report}/export/") == exported, name
        assert download(studies, f"{studies.validations[validation]}/export/") == exported, name
        sha256 = hashlib.sha256(exported).hexdigest()
        assert (sha256 in bodies[report]) == (name != "drifted"), name
        assert studies.lead.json(f"{report}/")["export_sha256"] == sha256


def check_pages(studies, before):
    """Check that each report's page has its old body, and only the notices that apply to it."""
    site = studies.lead.site
    with requests.Session() as browser:
        browser.trust_env = False
        browser.cookies.update(json.loads(site.query(SIGN_IN)))
        for report in before["stored"]["Report"]:
            path = f"reports/{report['uuid']}"
            page = browser.get(f"{site.url}/{path}/", timeout=300).text
            assert report["body"] in page
            assert ('id="changed"' in page) == (path == studies.reports["drifted"])
            assert ('id="withdrawn"' in page) == (path == studies.reports["withdrawn"])
            assert 'id="erased"' not in page
            if not report["validation"]:
                assert "did not store its rows" in studies.lead.get(f"{path}/export/").text


def has_exact_weeks(studies):
    """Return whether the busiest week's shares are those of its cases, without the old release's noise."""
    week = max(studies.weeks(), key=lambda each: each["films"])
    days = [str(date.fromisoformat(week["week"]) + timedelta(n)) for n in range(7)]
    results = [case["prediction"] for case in studies.lead.cases() if case["study_date"] in days]
    labels = [each["label"] for each in results if each]
    abnormal, covid19 = len(labels) - labels.count("normal"), labels.count("covid19")
    exact = [len(labels), abnormal / len(labels), covid19 / len(labels)]
    return [week["scored"], week["abnormal"], week["covid19"]] == pytest.approx(exact)


def check_work_goes_on(studies, before):
    """Finish the running validation and start the draft. Check that later labels change no old export."""
    lead, running = studies.lead, studies.validations["running"]
    assert lead.post(f"{running}/freeze/").status_code == 409
    studies.step("running", "include", case=studies.cases[0], reason="It was a mistake")
    studies.step("running", "reassign", giver="judge", taker="deputy", reason="The adjudicator has read it")
    studies.read("running", "deputy", 2, note="Bilateral opacities")
    for reader in ("rita", "rob"):
        studies.read("running", reader, 0)
    report = studies.step("running", "freeze")
    (model,) = report["figures"]["models"]
    assert report["figures"]["flow"]["counted"] == model["summary"]["n"] == len(LABELS)
    assert hashlib.sha256(download(studies, f"{running}/export/")).hexdigest() == report["export_sha256"]
    assert studies.step("draft", "start")["state"] == "running"
    # The vendor's old sheet still belongs to the same model, and has the scores that were moved.
    studies.score_pneumonia("same")

    studies.import_sheet("label", "label", {0: "covid19", 7: "pneumonia"})
    check_exports(studies, before)
    # A new report has the references that the upgrade locked, including the one that came after the start.
    again = studies.step("imported", "freeze")["figures"]
    assert (again["flow"]["counted"], again["flow"]["no_reference"]) == (7, 1)
    assert again["not_taken_in"] == "1 new reference, 1 changed reference"


def check_a_new_backup_restores(studies, empty_site, path):
    studies.post("findings/", code="fracture", name="Rib fracture")
    studies.lead.patch("findings/nodule/", json={"name": "Lung nodule"}).raise_for_status()
    site = studies.lead.site
    site.run("backup", path)
    empty_site.run("restore", path)
    saved, restored = (json.loads(each.query(NEW_RECORDS)) for each in (site, empty_site))
    assert len(saved["Finding"]) == len(SHIPPED) + 1
    assert saved["FrozenRows"]
    for table, rows in saved.items():
        assert_same(restored[table], rows, table)
