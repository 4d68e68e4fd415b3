"""Killing any one process turns the status page red, and makes a Prometheus rule fire."""

import json
import subprocess
from contextlib import suppress

import psutil
import pytest
import requests
import yaml
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import ROOT, free_port, program, until

RULES = ROOT / "docker" / "prometheus-rules.yaml"


def rule_test(samples, alert, firing):
    """Describe to promtool two minutes of these samples, and the labels for which the rule must fire."""
    (rule,) = (
        each for each in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if each["alert"] == alert
    )
    summary = rule["annotations"]["summary"]
    expected = [
        {
            "exp_labels": labels,
            "exp_annotations": {"summary": summary.replace("{{ $labels.part }}", labels.get("part", ""))},
        }
        for labels in firing
    ]
    return {
        "interval": "15s",
        "input_series": [{"series": series, "values": f"{value}x8"} for series, value in samples.items()],
        "alert_rule_test": [{"eval_time": "2m", "alertname": alert, "exp_alerts": expected}],
    }


def test_each_killed_process_is_noticed(new_site, visit, tmp_path):
    promtool = program("promtool")
    site = new_site(CXRWEB_LEASE_SECONDS="4", CXRWEB_DICOM_PORT=str(free_port()))
    web, sweep, receiver = site.start("web", "--port", site.port), site.start("sweep"), site.start("dicom")
    scorer, trainer = (
        site.start_worker("--processes", 1, "--queue", each) for each in ("scoring", "training")
    )
    site.add_person("lead", "admin")
    api, rule_tests = site.api("script"), []
    site.wait_until_ready()
    page = visit(site, "lead")
    page.goto("/status/")
    expect(page.locator("#processes .badge.good")).to_have_count(5)

    def is_down(*parts):
        # Low space on the machine that runs the tests is beside the point.
        def scrape():
            families = text_string_to_metric_families(api.get(f"{site.url}/metrics").text)
            (up,) = (each for each in families if each.name == "cxrweb_up")
            state = {each.labels["part"]: each.value for each in up.samples if each.labels["part"] != "disk"}
            return {part for part, value in state.items() if not value} == set(parts) and state

        samples = {f'cxrweb_up{{part="{part}"}}': value for part, value in until(scrape, 60, 0.5).items()}
        rule_tests.append(rule_test(samples, "CXRwebPartDown", [{"part": part} for part in parts]))
        page.reload()
        red = page.locator(".tile:has(.badge.bad) h2").all_inner_texts()
        assert {name.lower() for name in red} >= set(parts)

    def kill(process):
        children = process.children(recursive=True)
        process.kill()
        process.wait()
        orphans.extend(children)

    orphans = []
    try:
        is_down()
        kill(trainer)
        is_down("processes")
        assert site.answers("/readyz")
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name="No longer needed").click()
        is_down()

        kill(receiver)
        is_down("processes", "receiver")
        assert not site.answers("/readyz")
        kill(sweep)
        is_down("processes", "receiver", "sweep")
        kill(scorer)
        is_down("processes", "receiver", "sweep", "workers")
    finally:
        for orphan in orphans:
            with suppress(psutil.Error):
                orphan.kill()
    # Only the web server is left to raise this.
    until(
        lambda: any("The sweep is not running" in each["message"] for each in api.json("alerts/")["results"])
    )

    expect(page.locator("#status-unknown")).to_be_hidden()
    kill(web)
    expect(page.locator("#status-unknown")).to_be_visible()
    expect(page.locator("#status")).to_be_hidden()
    with pytest.raises(requests.ConnectionError):
        api.get(f"{site.url}/metrics")
    rule_tests.append(rule_test({'up{job="cxrweb"}': 0}, "CXRwebDown", [{"job": "cxrweb"}]))

    (plan := tmp_path / "plan.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": rule_tests}))
    subprocess.run([promtool, "test", "rules", plan], check=True)
