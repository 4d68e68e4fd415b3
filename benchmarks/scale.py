"""Times pages, an export, a backup and a label import on a large site and on a site with 100 cases."""

import argparse
import csv
import re
import statistics
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import psutil
import requests
from more_itertools import divide

from benchmarks import common
from tests.support.running import PASSWORD

FEW = 100
ROUNDS = 3
MOST_LABELS = 10_000
# The first two reviewers have read every confirmed case, and the third has seen 2% of all cases.
PEOPLE = {"ada": "reviewer", "ben": "reviewer", "eve": "reviewer", "cleo": "clinician", "dan": "admin"}
TABS = ("curves", "subgroups", "errors")
DISAGREEMENTS = "disagreements=true&reference=report&confirmed_label=none"
TRIAGE = "order=triage&confirmed_label=none&actionable=true"
DEVICE_AND_YEAR = "device=Maker+Model+1&date_from=2024-01-01&date_to=2024-12-31"


def signed_in(site: Any, name: str) -> Callable[..., None]:
    session = requests.Session()
    session.trust_env = False
    token = re.findall(r'csrfmiddlewaretoken" value="(\w+)', session.get(f"{site.url}/login/").text)[0]
    session.post(f"{site.url}/login/", {"username": name, "password": PASSWORD, "csrfmiddlewaretoken": token})

    def fetch(path: str, **fields: str) -> None:
        headers, method = {"X-CSRFToken": session.cookies["csrftoken"] or ""}, "POST" if fields else "GET"
        reply = session.request(method, site.url + path, data=fields, headers=headers, allow_redirects=False)
        assert reply.status_code == 200, path

    return fetch


def fill(site: Any, cases: int) -> None:
    for name, role in PEOPLE.items():
        site.add_person(name, role)
    site.query("from classifier.services.site.installation import *\ninstall_shipped_model()")
    site.query(f"from benchmarks.many_cases import fill\nfill({cases})")
    site.query("from benchmarks.many_cases import catch_up\ncatch_up()")


def page_seconds(site: Any, api: Any) -> dict[str, float]:
    """Return the median time of each page. The reviewer reads blind, and the admin does not."""
    reviewer, occasional, clinician, admin = (signed_in(site, name) for name in ("ada", "eve", "cleo", "dan"))
    case = api.json("cases/", confirmed_label="normal", date_to="2024-12-31")["results"][0]["id"]
    urgent = api.json(f"cases/?{TRIAGE}")["results"][5]["id"]
    pages: dict[str, Callable[[], object]] = {
        "Case list": partial(reviewer, "/cases/"),
        "Case list, filtered": partial(reviewer, "/cases/?label=covid19&sex=F"),
        "Case list, by confidence": partial(admin, "/cases/?order=confidence"),
        "Case list, a shadow's": partial(admin, "/cases/?version=shadow-onnx"),
        "Case list, failed": partial(admin, "/cases/?status=failed"),
        "A clinician's list": partial(clinician, "/cases/"),
        "API list": partial(api.json, "cases/"),
        "Triage, clinician": partial(clinician, f"/cases/?{TRIAGE}"),
        "Triage, admin": partial(admin, f"/cases/?{TRIAGE}"),
        "Triage, blind reviewer": partial(reviewer, f"/cases/?{TRIAGE}"),
        "Triage, occasional reviewer": partial(occasional, f"/cases/?{TRIAGE}"),
        "Disagreements": partial(reviewer, f"/cases/?{DISAGREEMENTS}"),
        "Case page": partial(reviewer, f"/cases/{case}/"),
        "Case page, from triage": partial(clinician, f"/cases/{urgent}/?{TRIAGE}"),
        "The same, blind reviewer": partial(occasional, f"/cases/{urgent}/?{TRIAGE}"),
        "Worklist": partial(reviewer, "/read/resume/", reader="1"),
        "Reading disagreements": partial(reviewer, f"/read/resume/?{DISAGREEMENTS}", reader="1"),
        "Radiology reports": partial(reviewer, "/radiology-reports/"),
        "Drawing a spot check": lambda: api.post("spot-checks/draw/").raise_for_status(),
        "Models": partial(admin, "/models/"),
        "Monitoring": partial(reviewer, "/monitoring/"),
        "Monitoring, one device": partial(reviewer, "/monitoring/?device=Maker+Model+1"),
        "Audit trail": partial(admin, "/audit/"),
        "Status": partial(admin, "/status/"),
        "Dashboard": partial(reviewer, "/dashboard/"),
        "Dashboard by report": partial(reviewer, "/dashboard/?reference=report"),
        "Dashboard, device and year": partial(reviewer, f"/dashboard/?{DEVICE_AND_YEAR}"),
    }
    return {
        name: statistics.median(common.timed(page) for _ in range(ROUNDS)) for name, page in pages.items()
    }


def watching_memory(process: psutil.Process, title: str, action: Callable[[], object]) -> float:
    """Return the action's seconds, and print the process's greatest memory in each quarter of that time."""
    sizes, done = [], threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):
            while not done.wait(0.02):
                sizes.append(process.memory_info().rss / common.MB)

    threading.Thread(target=watch).start()
    seconds = common.timed(action)
    done.set()
    print(
        f"{title}, MB by quarter:", *(f"{max(each, default=0):.0f}" for each in divide(4, sizes)), flush=True
    )
    return seconds


def whole_site_seconds(site: Any, api: Any) -> dict[str, float]:
    """Return the time of each job that reads every case."""
    export, reviewer = site.folder / "export.csv", signed_in(site, "ada")
    times = {
        "Export": watching_memory(
            site.child("web"), "Export", lambda: export.write_bytes(api.get("export/").content)
        )
    }
    backup = site.start("backup", site.folder / "backup.zip")
    times["Backup"] = watching_memory(backup, "Backup", backup.wait)
    assert (site.folder / "backup.zip").exists(), site.log[-2000:]
    times["Dashboard, counted now"] = common.timed(partial(reviewer, "/dashboard/?now=true"))
    times |= {f"Dashboard, {tab}": common.timed(partial(reviewer, f"/dashboard/{tab}/")) for tab in TABS}
    with export.open(encoding="utf-8-sig") as rows:
        waiting = (row["case_id"] for row in csv.DictReader(rows) if row["standing"] == "unread")
        sheet = "\n".join(["case_id,label", *(f"{each},normal" for each in islice(waiting, MOST_LABELS))])
    preview = api.post("label-imports/", files={"file": sheet}).json()["id"]
    times["Applying labels"] = common.timed(
        lambda: api.post(f"label-imports/{preview}/apply/").raise_for_status()
    )
    return times


def seconds_with(stack: str, cases: int, only_pages: bool) -> dict[str, float]:
    with common.fresh_site(stack, PYTHONPATH=str(common.servers.ROOT)) as site:
        fill(site, cases)
        a_round = site.query("from benchmarks.many_cases import time_a_round\nprint(time_a_round())")
        site.serve("--no-worker")
        # Pause the sweep, whose periodic recount would compete with the pages for the CPU.
        site.child("sweep").suspend()
        api = site.api()
        times = page_seconds(site, api) | {"Monitoring, one round": float(a_round)}
        return times if only_pages else times | whole_site_seconds(site, api)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--only-pages", action="store_true", help="skip the jobs that read every case")
    options = parser.parse_args()
    few, many = (seconds_with(options.stack, cases, options.only_pages) for cases in (FEW, options.cases))
    for name in few:
        print(f"{name:28} {1000 * few[name]:5.0f} -> {1000 * many[name]:5.0f} ms")


if __name__ == "__main__":
    main()
