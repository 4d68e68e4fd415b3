"""What a user needs next is on the screen without scrolling."""

from playwright.sync_api import expect

from tests.support.servers import ROOT

CASES = """
import datetime
from tests.support import records
from classifier.labels import LABELS
for number in range(60):
    day = datetime.date(2026, 3, 2) + datetime.timedelta(number // 2)
    records.scored(LABELS[number % 7 % 3], LABELS[number % 3], facts={"date": day})
for day in (1, 2):
    case = records.scored(patient_id="P1", facts={"date": datetime.date(2026, 4, day)})
print(case.uuid)
"""


def test_confirming_labels_on_the_dashboard_neither_moves_its_rows_nor_leaves_it(new_site, visit):
    site = new_site(PYTHONPATH=str(ROOT)).serve("--no-worker")
    site.add_person("lead", "admin")
    site.query(
        "from tests.support import records\nfor each in ['normal', 'covid19'] * 2: records.scored(each)"
    )
    page = visit(site, "lead")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("/dashboard/")
    rows = page.locator("#results tbody tr")
    place = rows.first.bounding_box()["y"]

    for count, label in enumerate(("COVID-19", "Normal", "Normal"), 1):
        rows.nth(count - 1).get_by_role("button", name=label).click()
        expect(page.get_by_role("heading", name="Confusion matrix")).to_contain_text(f"n = {count}")
        assert rows.first.bounding_box()["y"] == place

    # Press a button of the new row at the earliest moment that a person could.
    page.evaluate("""() => document.addEventListener("htmx:afterSwap", () => setTimeout(() =>
        document.querySelector("#results tbody tr:last-child [value=covid19]").click()), { once: true })""")
    rows.last.get_by_role("button", name="Normal").click()
    expect(rows.last.get_by_role("button", name="COVID-19")).to_have_attribute("aria-pressed", "true")
    assert page.url == f"{site.url}/dashboard/"


def test_the_dashboard_the_label_buttons_and_a_forms_error_need_no_scrolling(new_site, visit):
    site = new_site(PYTHONPATH=str(ROOT)).serve("--no-worker")
    site.add_person("lead", "admin")
    with_earlier_image = site.query(CASES)
    page = visit(site, "lead")
    page.set_viewport_size({"width": 1280, "height": 800})

    page.goto("/dashboard/")
    for part in ("#kappa .series", "#sensitivity .series", ".matrix", "#results tbody tr:first-child"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)

    page.goto(f"/cases/{with_earlier_image}/")
    expect(page.locator(".stage")).to_have_count(2)
    expect(page.get_by_role("group", name="Your answer")).to_be_in_viewport(ratio=1)

    page.set_viewport_size({"width": 390, "height": 600})
    page.goto("/models/1/")
    page.get_by_label("Your prevalence").fill("20")
    page.get_by_role("button", name="Solve").click()
    expect(page.locator("#new-point [role=alert]")).to_be_in_viewport(ratio=1)
