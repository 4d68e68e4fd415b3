"""Times the import of a year's RIS export through the command, the page and the API.

Every report matches a case. The reports are 1 to 2 KB long, and are assembled at random from invented
sentences.
"""

import argparse
import csv
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import openpyxl
import requests

from benchmarks import common
from tests.support.running import PASSWORD

TARGET_SECONDS = 60
ROUTES = ("command", "page", "api")
HEADER = ["Accession number", "MRN", "Exam description", "Report status", "Signed date", "Report text"]
HISTORY = [
    "Cough and fever for {n} days, with a temperature of 38.{n} °C. Query pneumonia.",
    "Short of breath {n} days after an operation. Please exclude a pneumothorax or an effusion.",
    "Known heart failure, with {n} kg of weight gain and worsening breathlessness at night.",
]
FINDINGS = [
    "The film is adequately inspired and only slightly rotated to the {side}.",
    "The heart measures 1{n} cm across, and the mediastinal outline is unchanged since the earlier study.",
    "There is patchy consolidation in the {side} lower zone, which has increased over the last {n} days.",
    "No pneumothorax or pleural effusion is seen on the {side} side.",
    "A small {side} pleural effusion blunts the costophrenic angle to a depth of {n} mm.",
    "A band of atelectasis crosses the {side} base, and the remainder of that lung is clear.",
    "A possible {n} mm nodule projects over the {side} upper zone, but may be a summation of ribs.",
    "The tip of the {side} internal jugular line lies {n} cm above the cavoatrial junction.",
    "The pulmonary vessels are of normal calibre, with no evidence of interstitial oedema.",
    "There are old healed fractures of {n} ribs on the {side}, and mild degenerative change in the spine.",
    "The {side} hemidiaphragm is smooth and normally placed, and there is no free gas beneath it.",
    "Surgical clips lie in the {side} axilla, and the soft tissues are otherwise unremarkable.",
    "The {side} hilum is normal in size, position and density.",
]


def made_up_report(dice: random.Random) -> str:
    def filled(sentence: str) -> str:
        return sentence.format(n=dice.randint(2, 9), side=dice.choice(["left", "right"]))

    findings = [filled(each) for each in dice.choices(FINDINGS, k=dice.randint(10, 19))]
    return (
        f"XR Chest\nClinical history: {filled(dice.choice(HISTORY))}\n\nFindings:\n{' '.join(findings)}\n\n"
        f"Impression:\n{findings[2]}\n\nRecommendation: Repeat the radiograph in six weeks."
    )


def write_export(path: Path, count: int) -> None:
    dice, start = random.Random(0), datetime(2025, 1, 1, 8, tzinfo=UTC)
    rows = [HEADER]
    for number in range(count):
        signed = f"{start + timedelta(minutes=13 * number):%Y-%m-%d %H:%M}"
        rows.append(
            [f"{number + 1:08}", f"P{number // 2}", "XR Chest", "Final", signed, made_up_report(dice)]
        )
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append(row)
    workbook.save(path)


def add_cases(count: int) -> None:
    """Add cases without files, two for each patient. This runs inside the site."""
    from django.db import transaction

    from classifier.models import Case, Patient

    with transaction.atomic():
        Patient.objects.bulk_create(Patient(key + 1) for key in range((count + 1) // 2))
        Case.objects.bulk_create(
            Case(
                sha256=f"{number:064x}",
                status="held",
                patient_key=number // 2 + 1,
                patient_id=f"P{number // 2}",
                accession=f"{number + 1:08}",
            )
            for number in range(count)
        )


@contextmanager
def step(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{name:44} {time.perf_counter() - started:5.1f} s", flush=True)


def by_command(site: Any, export: Path) -> None:
    with step("Command: import"):
        site.run("import_reports", export)


def by_page(site: Any, export: Path) -> None:
    site.add_person("reader", "reviewer")
    site.serve("--no-worker")
    browser = requests.Session()
    browser.trust_env = False

    def submit(page: requests.Response, fields: dict[str, str], **options: Any) -> requests.Response:
        token = re.findall(r'csrfmiddlewaretoken" value="(\w+)', page.text)[0]
        reply = browser.post(page.url, fields | {"csrfmiddlewaretoken": token}, timeout=600, **options)
        assert reply.ok, reply.text
        return reply

    submit(browser.get(f"{site.url}/login/"), {"username": "reader", "password": PASSWORD})
    form = browser.get(f"{site.url}/radiology-reports/import/")
    with step("Page: upload and preview"):
        preview = submit(form, {}, files={"file": export.read_bytes()})
    with step("Page: the preview's second page"):
        browser.get(preview.url, params={"page": 2}).raise_for_status()
    columns = ("accession", "patient_id", "examination", "status", "date", "report")
    with step("Page: import"):
        done = submit(preview, dict(zip(columns, HEADER, strict=True)) | {"import": "1"})
    assert "has been imported" in done.text


def by_api(site: Any, export: Path) -> None:
    api = site.api()
    site.serve("--no-worker")

    def preview() -> str:
        return str(api.post("report-imports/", files={"file": export.read_bytes()}).json()["id"])

    with step("API: upload and preview"):
        first = preview()
    with step("API: import"):
        api.post(f"report-imports/{first}/apply/").raise_for_status()
    with step("API: preview of the same sheet again"):
        preview()
    erasure = (
        "import time\nfrom classifier.services.cases.traces import Traces\n"
        "traces = Traces(Case.objects.filter(patient_id='P7'))\n"
        "started = time.perf_counter()\ntraces.remove_mentions()\nprint(time.perf_counter() - started)"
    )
    print(f"{'Erasure: removing the previewed sheet':44} {float(site.query(erasure)):5.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=40_000)
    parser.add_argument("--format", choices=["csv", "xlsx"], default="csv")
    parser.add_argument("--route", choices=ROUTES, action="append", help="default: each of them")
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    options = parser.parse_args()
    print(f"The target is an import within {TARGET_SECONDS} s.")
    for route in options.route or ROUTES:
        with common.fresh_site(options.stack, PYTHONPATH=str(common.servers.ROOT)) as site:
            write_export(export := site.folder / f"export.{options.format}", options.reports)
            site.run("migrate")
            site.query(f"from benchmarks.report_import import add_cases\nadd_cases({options.reports})")
            print(f"\n{options.reports:,} reports in {export.stat().st_size / common.MB:.0f} MB")
            {"command": by_command, "page": by_page, "api": by_api}[route](site, export)
            counts = "print(CaseReport.objects.count(), CaseReport.objects.exclude(labels={}).count())"
            matched, labelled = map(int, site.query(counts).split())
            print(f"{matched:,} cases have a report, and {labelled:,} have its labels.")
            assert matched == options.reports


if __name__ == "__main__":
    main()
