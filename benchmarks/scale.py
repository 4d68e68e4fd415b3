"""Pages, an export and a label import on a large site, against the same with 100 cases."""

import argparse
import csv
import re
import statistics
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import requests

from benchmarks import common
from tests.support.running import PASSWORD

FEW = 100
ROUNDS = 3
MOST_LABELS = 10_000
TABS = ("curves", "subgroups", "errors")
DISAGREEMENTS = "disagreements=true&reference=report&confirmed_label=none"
REPORT_PAGES = {
    "Radiology reports": "/radiology-reports/",
    "Dashboard by report": "/dashboard/?reference=report",
    "Disagreements": f"/cases/?{DISAGREEMENTS}",
}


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


def seconds_with(stack: str, cases: int, reports: bool = False, only_pages: bool = False) -> dict[str, float]:
    with common.fresh_site(stack, PYTHONPATH=str(common.servers.ROOT)) as site:
        for name, role in (("ada", "reviewer"), ("ben", "reviewer"), ("cleo", "clinician"), ("dan", "admin")):
            site.add_person(name, role)
        site.query("from classifier.services.site.installation import *\ninstall_shipped_model()")
        site.query(f"from benchmarks.many_cases import fill\nfill({cases}, {reports})")
        site.query("from benchmarks.many_cases import catch_up\ncatch_up()")
        a_round = site.query("from benchmarks.many_cases import time_a_round\nprint(time_a_round())")
        site.serve("--no-worker")
        site.child("sweep").suspend()  # Its next count would share the two cores.
        ada, cleo, lead = (signed_in(site, name) for name in ("ada", "cleo", "dan"))
        api = site.api()
        case = api.json("cases/", confirmed_label="normal")["results"][0]["id"]
        pages: dict[str, Callable[[], object]] = {
            "Case list": partial(ada, "/cases/"),
            "Case list, filtered": partial(ada, "/cases/?label=covid19&sex=F"),
            "A clinician's list": partial(cleo, "/cases/"),
            "API list": partial(api.json, "cases/"),
            "Case page": partial(ada, f"/cases/{case}/"),
            "Worklist": partial(ada, "/read/resume/", reader="1"),
            "Triage": partial(cleo, "/cases/?order=triage&confirmed_label=none"),
            "Monitoring": partial(ada, "/monitoring/"),
            "Monitoring, one device": partial(ada, "/monitoring/?device=Maker+Model+1"),
            "Audit trail": partial(lead, "/audit/"),
            "Status": partial(lead, "/status/"),
            "Dashboard": partial(ada, "/dashboard/"),
        }
        if reports:
            pages |= {name: partial(ada, path) for name, path in REPORT_PAGES.items()}
            pages |= {
                "Reading disagreements": partial(ada, f"/read/resume/?{DISAGREEMENTS}", reader="1"),
                "Drawing a spot check": lambda: api.post("spot-checks/draw/").raise_for_status(),
            }
        times = {
            name: statistics.median(common.timed(page) for _ in range(ROUNDS)) for name, page in pages.items()
        }
        times["Monitoring, one round"] = float(a_round)
        if only_pages:
            return times
        times["Dashboard, counted now"] = common.timed(partial(ada, "/dashboard/?now=true"))
        times |= {f"Dashboard, {tab}": common.timed(partial(ada, f"/dashboard/{tab}/")) for tab in TABS}
        print(
            f"After the pages the web process holds {site.child('web').memory_info().rss / common.MB:.0f} MB"
        )
        before, export = site.child("web").memory_info().rss, site.folder / "export.csv"
        times["Export"] = common.timed(lambda: export.write_bytes(api.get("export/").content))
        print(f"The export adds {(site.child('web').memory_info().rss - before) / common.MB:.0f} MB to that")
        with export.open(encoding="utf-8-sig") as rows:
            waiting = (row["case_id"] for row in csv.DictReader(rows) if row["standing"] == "unread")
            unread = list(islice(waiting, MOST_LABELS))
        sheet = "\n".join(["case_id,label", *(f"{each},normal" for each in unread)])
        preview = api.post("label-imports/", files={"file": sheet}).json()["id"]
        times["Applying labels"] = common.timed(
            lambda: api.post(f"label-imports/{preview}/apply/").raise_for_status()
        )
        web = site.child("web").memory_info().rss / common.MB
        print(f"{cases:,} cases, {len(unread):,} labels: the web process holds {web:.0f} MB afterwards")
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--reports", action="store_true", help="give every case a radiology report")
    parser.add_argument("--only-pages", action="store_true", help="leave out whatever reads every case")
    options = parser.parse_args()
    few, many = (
        seconds_with(options.stack, cases, options.reports, options.only_pages)
        for cases in (FEW, options.cases)
    )
    for name in few:
        print(f"{name:24} {1000 * few[name]:5.0f} -> {1000 * many[name]:5.0f} ms")


if __name__ == "__main__":
    main()
