"""A planned study from its form to its report, while routine work goes on."""

from playwright.sync_api import expect

from classifier.labels import LABELS
from tests.support.browsing import showing
from tests.support.phantom import film
from tests.support.running import UNGATED

FILMS = 6


def test_two_readers_and_an_adjudicator_compare_our_model_with_an_imported_one(new_site, visit):
    site = new_site(launcher=UNGATED).serve()
    for name in ("lead", "ada", "ben", "cy"):
        site.add_person(name, "reviewer")
    api = site.api("script")
    truth = {api.upload(film(number), f"{number}.png"): LABELS[number % 3] for number in range(FILMS)}
    api.wait()
    (site.folder / "labels.csv").write_text("\n".join(["case_id,label", *map(",".join, truth.items())]))
    site.run("import_labels", "labels.csv")

    lead = visit(site, "lead")
    lead.goto("/models/scores/")
    scores = "\n".join(["file,score", *(f"{number}.png,{number % 3 * 45}" for number in range(FILMS - 1))])
    lead.set_input_files(
        "#id_file", {"name": "scores.csv", "mimeType": "text/csv", "buffer": scores.encode()}
    )
    for label, value in {"name": "Vendor 3", "out of": "100", "Threshold": "40"}.items():
        lead.get_by_label(label).fill(value)
    lead.get_by_role("button", name="Preview").click()
    lead.get_by_role("button", name="Import 5 rows").click()
    lead.goto("/validations/new/")
    lead.get_by_label("Name").fill("Spring study")
    lead.get_by_label("Vendor 3").check()
    lead.get_by_label("Reads a case").fill("2")
    for name in ("ada", "ben"):
        lead.get_by_role("group", name="Readers").get_by_label(name).check()
    lead.get_by_role("button", name="Check the plan").click()
    expect(lead.get_by_text("Choose someone who will not have read the case.")).to_be_visible()
    lead.get_by_role("group", name="Adjudicators").get_by_label("cy").check()
    lead.get_by_role("button", name="Check the plan").click()
    expect(lead.locator("#cohort")).to_have_text(str(FILMS))
    lead.get_by_role("button", name="Start, and lock the plan").dblclick()
    expect(lead.locator("#progress")).to_be_visible()

    routine, disputed = api.upload(film(99)), next(iter(truth))
    api.wait()

    def read(name, count, key_for):
        page, case = visit(site, name), None
        expect(page.get_by_text("1 case", exact=True)).to_be_visible()
        page.get_by_role("link", name="Spring study").click()
        page.get_by_role("link", name="Read my films").click()
        for done in range(1, count + 1):
            case = showing(page, case)
            expect(page.locator("#seen")).to_be_hidden()
            for key in ("c", *key_for(page, case)):
                page.keyboard.press(key)
            expect(page.locator("#tally")).to_contain_text(f"{done} read")
        return page

    def rightly(_, case):
        return str(1 + LABELS.index(truth[case]))

    def adjudicating(page, _):
        expect(page.locator("#reads li")).to_have_text(["A reader: COVID-19", "A reader: Normal"])
        return ["1", *"Clear", "Enter"]

    for name, count, key_for in (
        ("ada", FILMS, rightly),
        ("ben", FILMS, lambda page, case: "3" if case == disputed else rightly(page, case)),
        ("cy", 1, adjudicating),
    ):
        page = read(name, count, key_for)
        page.keyboard.press("e")
        expect(page.get_by_text("You have finished your part")).to_be_visible()
        assert "No pneumonia pattern" not in page.content()
    page.goto("/read/")
    assert showing(page) == routine
    page.keyboard.press("2")
    expect(page.locator("#tally")).to_contain_text("1 read")

    lead.reload()
    expect(lead.locator("#progress tr", has_text="ben")).to_contain_text("83.3%")
    lead.get_by_role("button", name="Freeze the report").click()
    expect(lead.locator("#comparisons tbody tr")).to_have_count(5)
    expect(lead.locator(".flow")).to_contain_text("Vendor 3 lacks 1")
    (report,) = api.json("reports/")["results"]
    assert report["figures"]["models"][1]["summary"]["confusion_matrix"] == [[2, 0], [0, 3]]
    assert {case["id"]: case["confirmed_label"] for case in api.cases()} == truth | {routine: "pneumonia"}
    assert api.get("validations/1/export/").text.count(",1,5,") == 2 * FILMS + 1
