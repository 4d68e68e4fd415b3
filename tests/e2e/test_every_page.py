"""Visits every page, and checks what must be true of all of them."""

import re

from django.urls import resolve
from playwright.sync_api import expect

from classifier.views.dashboard import TABS
from tests.support import phantom
from tests.support.browsing import choose_files, serious_faults, showing
from tests.support.phantom import film
from tests.support.report_texts import PNEUMONIA
from tests.support.routes import ACCESS
from tests.support.running import PASSWORD
from tests.support.servers import SHARED, free_port, until

FRAGMENTS = {
    "read",
    "healthz",
    "readyz",
    "worker-banner",
    "batch-progress",
    "await-outcome",
    "training",
    "api-schema",
    "prometheus",
    "openid_connect_login",
    "openid_connect_callback",
}
PICTURES = {"thumbnail", "pixels", "overlay", "step"}
PAGES = (
    {name for name, methods in ACCESS.items() if "get" in methods and ":" not in name} - FRAGMENTS - PICTURES
)
LONG_PRODUCT = "Acme Healthcare Diagnostics Companion for Chest X-rays, Enterprise Edition"
CUT_OFF = """[...document.querySelectorAll(".scroll")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.innerText.slice(0, 40))"""
SECRETS = re.compile(rb"PLANTED|19610304|1961-03-04|4 Mar 1961")


def planted_film():
    if SHARED.is_dir():
        return (SHARED / "intake" / "plain.dcm").read_bytes()
    return phantom.dicom(
        phantom.chest(), PatientName="PLANTED^NAME", PatientBirthDate="19610304", PatientID="000123"
    )


class Inspector:
    def __init__(self, page):
        self.page, self.seen, self.faults = page, {"home"}, []

    def inspect(self, path=None):
        page = self.page
        if path:
            page.goto(path)
        page.wait_for_load_state()
        path = re.match(r"http://[^/]+([^?#]*)", page.url)[1]
        self.seen.add(resolve(path).url_name)
        self.faults += [(path, fault) for fault in serious_faults(page)]
        if SECRETS.search(page.content().encode()):
            self.faults.append((path, "shows a name or birth date"))
        for width in (390, 1440):
            page.set_viewport_size({"width": width, "height": 900})
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                self.faults.append((path, f"is wider than {width} px"))
            self.faults += [(path, f"cuts off {table!r} at {width} px") for table in page.evaluate(CUT_OFF)]


def test_every_page_is_accessible_and_the_patients_name_stays_in_the_original(new_site, visit):
    site = new_site().serve()
    page = visit(site)
    inspector = Inspector(page)
    inspect = inspector.inspect
    inspect("/login/")
    inspect(site.setup_link)
    page.get_by_label("Username").fill("lead")
    for field in page.get_by_label("Password").all():
        field.fill(PASSWORD)
    page.get_by_role("button", name="Create admin").click()
    inspect()
    inspect("/cases/")
    inspect("/dashboard/")

    page.goto("/upload/")
    ct = phantom.dicom(phantom.chest(9), Modality="CT", PatientName="PLANTED^CT")
    choose_files(
        page,
        {
            "Doe-Jane.dcm": planted_film(),
            "a.png": film(1),
            "b.png": film(2),
            "cut.dcm": planted_film()[:9000],
        },
    )
    expect(page.get_by_text("4 of 4")).to_be_visible()
    inspect()
    api = site.api("script")
    api.upload(film(3))
    cases = [case["id"] for case in api.scored()]
    cases.append(api.upload(ct))
    api.wait()

    page.goto("/read/")
    showing(page)
    inspect()
    page.keyboard.press("2")
    expect(page.locator("#tally")).to_contain_text("1 read")
    page.keyboard.press("Escape")  # It ends the run of keys, so that E is not taken for typing.
    page.keyboard.press("e")
    page.keyboard.press("Enter")
    expect(page.get_by_text("You read 1 image.")).to_be_visible()
    inspect()
    for case in cases:
        inspect(f"/cases/{case}/")
    inspect("/labels/")
    sheet = (
        b"file,label,pcr\nDoe-Jane.dcm,normal,negative\na.png,covid,positive\nb.png,covid,\nc.png,negative,\n"
    )
    page.set_input_files("#id_file", {"name": "labels.csv", "mimeType": "text/csv", "buffer": sheet})
    page.get_by_role("button", name="Preview").click()
    inspect()
    page.get_by_role("button", name="Import").click()
    inspect("/radiology-reports/")
    api.patch(f"cases/{cases[1]}/", json={"accession": "A1", "patient_id": "P1"})
    inspect("/radiology-reports/import/")
    sheet = f"accession,patient_id,report\nA1,P1,{PNEUMONIA}\nA2,P2,{PNEUMONIA}\n".encode()
    page.set_input_files("#id_file", {"name": "reports.csv", "mimeType": "text/csv", "buffer": sheet})
    page.get_by_role("button", name="Preview").click()
    inspect()
    page.get_by_role("button", name="Import").click()
    inspect()
    api.post("radiology-reports/", json={"accession": "A1", "patient_id": "P9", "report": PNEUMONIA})
    for path in ("", "phrases/", "spot-check/"):
        inspect(f"/radiology-reports/{path}")
    for path in (f"/cases/{cases[1]}/", "/cases/?disagreements=true", "/dashboard/?reference=report"):
        inspect(path)
    for tab in TABS:
        inspect(f"/dashboard/{tab}/")
    page.get_by_label("Title").fill("Report")
    page.get_by_role("button", name="Freeze report").click()
    inspect()
    for path in ("cases", "batches", "account", "account/password", "models", "models/1", "users", "users/1"):
        inspect(f"/{path}/")
    for path in (
        "settings",
        "findings",
        "findings/effusion",
        "audit",
        "status",
        f"cases/{cases[0]}/erase",
        f"cases/{cases[0]}/patient",
        "batches/1/erase",
    ):
        inspect(f"/{path}/")
    inspect("/validations/new/")
    plan = {
        "name": "Study",
        "versions": [api.json("models/1/")["name"]],
        "readers": ["lead"],
        "reference": "import",
    }
    api.post("validations/", json=plan)
    for path in ("validations", "validations/1", "validations/1/plan", "models/scores"):
        inspect(f"/{path}/")
    api.post("validations/1/start/")
    inspect("/validations/1/")
    page.goto("/validations/1/read/")
    showing(page)
    inspect()
    api.post("validations/1/stop/", json={"reason": "Enough"})
    inspect("/validations/1/cohort/")
    inspect(f"/reports/{api.post('validations/1/freeze/').json()['id']}/")
    nowhere = free_port()
    api.post("peers/", json={"name": "PACS", "aet": "PACS", "host": "127.0.0.1", "port": nowhere})
    api.post("webhooks/", json={"url": f"http://127.0.0.1:{nowhere}/"})
    site.query(
        "pull = Pull.objects.create(peer_id=1, user_id=1, status='done')\n"
        "pull.items.create(accession='A', state='found')\n"
        "Alert.objects.create(kind='drift', message='Its films have changed.', since='2026-01-01')"
    )
    of_the_node = ("peers/1/", "peers/1/remove/", "peers/1/discard/", "pulls/1/")
    for path in ("", *of_the_node, "webhooks/", "webhooks/1/", "webhooks/1/discard/"):
        inspect(f"/connections/{path}")
    until(lambda: api.json("monitoring/")["count"])
    inspect("/monitoring/")
    result = {"product": LONG_PRODUCT, "version": "1", "case": cases[0]}
    findings = [{"finding": each["code"], "answer": "present"} for each in api.json("findings/")["results"]]
    findings.append({"name": "TB score", "score": 61})
    api.post("vendor-results/", json=result | {"findings": findings}).raise_for_status()
    for path in ("vendors", "vendors/2", "models", "models/2", "models/compare", "monitoring/models/2"):
        inspect(f"/{path}/")
    inspect("/dashboard/")
    inspect("/monitoring/")
    inspect(f"/cases/{cases[0]}/")
    expect(page.locator("#other-models")).to_contain_text(LONG_PRODUCT)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
    inspect("/cases/?order=triage")
    page.goto("/api/docs/")
    expect(page.get_by_text("/api/v1/alerts/").first).to_be_visible()
    inspect()

    assert not inspector.faults, "\n".join(map(str, inspector.faults))
    assert inspector.seen == PAGES
    replies = [
        api.get(path)
        for path in ("cases/", "export/?identifiers=true", "metrics/", "reports/", "batches/1/files/")
    ]
    assert all(reply.ok and not SECRETS.search(reply.content) for reply in replies)
    assert "000123" in replies[1].text
    holders = [
        path.name for path in site.folder.rglob("*") if path.is_file() and SECRETS.search(path.read_bytes())
    ]
    assert holders == ["original"] * 3
    for path in (site.log_file, *site.data.glob("broker*")):
        assert not re.search(rb"Doe-Jane|\b000123", path.read_bytes())

    assert api.delete(f"cases/{cases[0]}/patient/").status_code == 204
    assert not [path for path in site.data.glob("cxrweb*") if re.search(rb"(?i)Doe-Jane", path.read_bytes())]
