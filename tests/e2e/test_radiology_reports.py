"""The guide to radiology reports, followed in a browser on a real site."""

import csv
import datetime
import io

from playwright.sync_api import expect

from classifier.services.radiology.spot_checks import SHORTEST_READING
from tests.support import phantom
from tests.support.browsing import serious_faults, showing
from tests.support.report_texts import CLEAR, PNEUMONIA
from tests.support.servers import until

IMAGES = 6
PLANTED = "Quillfeather"


def image(number):
    day = datetime.date(2026, 3, 2) + datetime.timedelta(4 * number)
    tags = {"PatientID": f"P{number}X", "AccessionNumber": f"A{number}X", "StudyDate": f"{day:%Y%m%d}"}
    return phantom.dicom(phantom.chest(number), **tags)


def export(cases):
    """Return a RIS export that agrees with the model on every case but the first."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["Accession", "Patient id", "Report"])
    for case in cases:
        is_present = (case["prediction"]["label"] != "normal") != (case is cases[0])
        report = f"History: seen by Dr {PLANTED}.\nFindings: {PNEUMONIA if is_present else CLEAR}"
        writer.writerow([case["accession"], case["patient_id"], report])
    return {"name": "ris.csv", "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def test_from_an_export_to_a_weekly_chart_and_through_a_backup_to_erasure(new_site, visit, tmp_path):
    site = new_site().serve()
    api = site.api("script")
    for number in range(IMAGES):
        api.upload(image(number), "image.dcm")
    cases = api.scored()
    site.add_person("lead", "admin")
    site.add_person("reader", "reviewer")
    page = visit(site, "lead")

    page.goto("/radiology-reports/")
    page.get_by_role("link", name="Import reports").first.click()
    page.set_input_files("#id_file", export(cases))
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#importing")).to_be_hidden()
    # A reply without content leaves the page as it is while a slow import runs.
    page.route(page.url, lambda route: route.fulfill(status=204), times=1)
    page.get_by_role("button", name=f"Import {IMAGES} reports").click()
    expect(page.locator("#importing")).to_be_visible()
    page.reload()
    page.get_by_role("button", name=f"Import {IMAGES} reports").click()
    page.get_by_role("main").get_by_role("link", name="Dashboard").click()
    expect(page.locator("#accuracy")).to_contain_text("5 of 6")
    expect(page.locator(".extraction")).to_contain_text("Nobody has checked")
    until(lambda: page.goto("/monitoring/") and page.locator("#reports .weekly-charts svg").count())

    reader = visit(site, "reader")
    reader.goto("/cases/?disagreements=true&reference=report&confirmed_label=none")
    reader.get_by_role("link", name="Read these").click()
    assert showing(reader) == cases[0]["id"]
    reader.keyboard.press("2")
    expect(reader.locator("#tally")).to_contain_text("1 read")
    page.goto("/dashboard/")
    expect(page.locator("#from-disagreements")).to_contain_text("1 of the counted cases (100.0%)")

    page.goto("/radiology-reports/spot-check/")
    page.get_by_role("button", name="Draw a report").click()
    assert serious_faults(page) == []
    page.locator("#report-pneumonia-uncertain").click()
    expect(page.locator("#report-pneumonia-uncertain")).to_have_attribute("aria-pressed", "true")
    page.wait_for_timeout(1000 * SHORTEST_READING.total_seconds())
    page.get_by_role("button", name="stop here").click()
    page.goto("/dashboard/?reference=report")
    expect(page.locator(".extraction")).to_contain_text("0.0% of the labels were right")
    expect(page.locator("#uncertain-mentions")).to_contain_text("uncertain for 1 more")

    page.goto("/radiology-reports/phrases/")
    page.locator("#finding-nodule summary").click()
    page.locator("#phrases-finding-nodule").fill("heart size")
    page.locator("#finding-nodule").get_by_role("button", name="Save").click()
    report = f"cases/{cases[1]['id']}/radiology-report/"
    until(
        lambda: any(each["sentence"] for each in api.json(report)["findings"] if each["finding"] == "nodule")
    )

    site.run("backup", tmp_path / "backup.zip")
    restored = new_site(bare=True)
    restored.run("restore", tmp_path / "backup.zip")
    again = restored.serve().api("checker")
    assert again.json(report) == api.json(report)
    assert again.json("metrics/", reference="report") == api.json("metrics/", reference="report")

    def holders():
        paths = (site.log_file, *site.data.rglob("*"))
        return {path.name for path in paths if path.is_file() and PLANTED.encode() in path.read_bytes()}

    assert holders() <= {"cxrweb.sqlite3", "cxrweb.sqlite3-wal"}
    for case in cases:
        assert api.delete(f"cases/{case['id']}/patient/").status_code == 204
    until(lambda: not holders())
