"""A planned study from its form to its report, while routine work goes on."""

from playwright.sync_api import expect

from classifier.labels import LABELS
from tests.support.browsing import showing
from tests.support.phantom import film
from tests.support.reproducing import assert_reproduced
from tests.support.running import UNGATED

IMAGES = 6
FINDING_KEYS = {"effusion": "1", "pneumothorax": "2"}


def test_two_readers_and_an_adjudicator_compare_our_model_with_an_imported_one(new_site, visit):
    site = new_site(launcher=UNGATED).serve()
    for name in ("lead", "ada", "ben", "cy"):
        site.add_person(name, "reviewer")
    api = site.api("script")
    truth = {api.upload(film(number), f"{number}.png"): LABELS[number % 3] for number in range(IMAGES)}
    api.wait()
    (site.folder / "labels.csv").write_text("\n".join(["case_id,label", *map(",".join, truth.items())]))
    site.run("import_labels", "labels.csv")

    lead = visit(site, "lead")
    lead.goto("/models/scores/")
    scores = "\n".join(["file,score", *(f"{number}.png,{number % 3 * 45}" for number in range(IMAGES - 1))])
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
    lead.locator("[name=plan-reads_required]").fill("2")
    for name in ("ada", "ben"):
        lead.get_by_role("group", name="Readers").get_by_label(name).check()
    lead.get_by_role("button", name="Check the plan").click()
    expect(lead.get_by_text("Choose someone who will not have read the case.")).to_be_visible()
    lead.get_by_role("group", name="Adjudicators").get_by_label("cy").check()
    lead.get_by_role("button", name="Check the plan").click()
    expect(lead.locator("#cohort")).to_have_text(str(IMAGES))
    lead.get_by_role("button", name="Start, and lock the plan").dblclick()
    expect(lead.locator("#progress")).to_be_visible()

    routine, disputed = api.upload(film(99)), next(iter(truth))
    api.wait()

    def read(name, count, key_for):
        page, case = visit(site, name), None
        expect(page.get_by_text("1 case", exact=True)).to_be_visible()
        page.get_by_role("link", name="Spring study").click()
        page.get_by_role("link", name="Read my images").click()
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
        ("ada", IMAGES, rightly),
        ("ben", IMAGES, lambda page, case: "3" if case == disputed else rightly(page, case)),
        ("cy", 1, adjudicating),
    ):
        page = read(name, count, key_for)
        page.keyboard.press("Escape")  # It ends the run of keys, so that E is not taken for typing.
        page.keyboard.press("e")
        page.keyboard.press("Enter")
        expect(page.get_by_text("You have finished your part")).to_be_visible()
        assert "No pneumonia pattern" not in page.content()
    page.goto("/read/")
    assert showing(page) == routine
    page.keyboard.press("2")
    expect(page.locator("#tally")).to_contain_text("1 read")

    lead.reload()
    expect(lead.locator("#progress tr", has_text="ben")).to_contain_text("83.3%")
    lead.get_by_role("button", name="Freeze the report").click()
    expect(lead.locator(".comparisons tbody tr")).to_have_count(5)
    expect(lead.locator(".flow")).to_contain_text("No result from Vendor 3: 1")
    (report,) = api.json("reports/")["results"]
    assert report["figures"]["models"][1]["summary"]["confusion_matrix"] == [[2, 0], [0, 3]]
    assert {case["id"]: case["confirmed_label"] for case in api.cases()} == truth | {routine: "pneumonia"}
    assert api.get("validations/1/export/").text.count(",1,5,") == 2 * IMAGES + 1


def import_vendor(site, name, scores):
    rows = [f"{case},{effusion},{pneumothorax}" for case, (effusion, pneumothorax) in scores.items()]
    (site.folder / "scores.csv").write_text("\n".join(["case_id,effusion,pneumothorax", *rows]))
    targets = [part for code in FINDING_KEYS for part in ("--target", code, "--threshold", 0.5)]
    site.run("import_scores", "scores.csv", "--name", name, *targets)


def test_two_vendors_are_validated_on_effusion_and_pneumothorax(new_site, visit, tmp_path):
    site = new_site(launcher=UNGATED).serve()
    for name in ("lead", "ada", "ben", "cy"):
        site.add_person(name, "reviewer")
    api = site.api("script")
    cases = [api.upload(film(number)) for number in range(IMAGES)]
    api.wait()
    # The keys of the findings that each image really shows.
    truth = dict(zip(cases, ["12", "1", "1", "2", "", ""], strict=True))
    vendors = {
        "Vendor A": [(0.9, 0.8), (0.8, 0.1), (0.7, 0.2), (0.2, 0.9), (0.1, 0.3), (0.3, 0.4)],
        "Vendor B": [(0.9, 0.3), (0.4, 0.1), (0.7, 0.2), (0.6, 0.9), (0.1, 0.4), (0.3, 0.2)],
    }
    for name, scores in vendors.items():
        import_vendor(site, name, dict(zip(cases, scores, strict=True)))

    lead = visit(site, "lead")
    lead.goto("/validations/new/")
    lead.get_by_label("Name").fill("Pleural study")
    for box in lead.locator("[name=plan-findings]").all():
        box.set_checked(box.get_attribute("value") in FINDING_KEYS)
    for label in lead.get_by_role("group", name="Models").locator("label").all():
        label.locator("input").set_checked(label.inner_text().strip() in vendors)
    for code in FINDING_KEYS:
        criteria = lead.locator(f"[data-finding={code}]")
        criteria.get_by_label("Sensitivity must be above").fill("30")
        criteria.get_by_label("Sensitivity that you expect").fill("95")
    lead.locator("[name=plan-reads_required]").fill("2")
    for group, name in (("Readers", "ada"), ("Readers", "ben"), ("Adjudicators", "cy")):
        lead.get_by_role("group", name=group).get_by_label(name).check()
    lead.get_by_role("button", name="Check the plan").click()
    expect(lead.locator("#cohort")).to_have_text(str(IMAGES))
    lead.get_by_role("button", name="Start, and lock the plan").click()
    expect(lead.locator("#progress")).to_be_visible()

    def enter_room(name):
        page = visit(site, name)
        page.get_by_role("link", name="Pleural study").click()
        page.get_by_role("link", name="Read my images").click()
        return page

    def finish(page):
        expect(page.get_by_text("Nothing more to read")).to_be_visible()
        page.keyboard.press("Escape")  # It ends the run of keys, so that E is not taken for typing.
        page.keyboard.press("e")
        page.keyboard.press("Enter")
        expect(page.get_by_text("You have finished your part")).to_be_visible()

    for name, keys in (("ada", truth), ("ben", truth | {cases[0]: "1"})):
        page, case = enter_room(name), None
        for _ in cases:
            case = showing(page, case)
            for key in (*keys[case], "Enter"):
                page.keyboard.press(key)
        finish(page)

    page = enter_room("cy")
    assert showing(page) == cases[0]
    expect(page.locator("#reads li")).to_have_text(
        [f"A reader: Pleural effusion: present; Pneumothorax: {answer}" for answer in ("absent", "present")]
    )
    expect(page.locator("[data-finding][aria-pressed=true] span")).to_have_text(["Pleural effusion"])
    for key in ("2", "Enter", *"2cm apical rim", "Enter"):
        page.keyboard.press(key)
    finish(page)

    lead.reload()
    lead.get_by_role("button", name="Freeze the report").click()
    expect(lead.locator("#criteria")).to_contain_text("Pneumothorax")
    lead.emulate_media(media="print")
    expect(lead.locator("#criteria")).to_be_visible()
    assert lead.pdf().startswith(b"%PDF")
    (report,) = api.json("reports/")["results"]
    models = report["figures"]["models"]
    assert {(each["name"], each["target"]): each["summary"]["confusion_matrix"] for each in models} == {
        ("Vendor A", "effusion"): [[3, 0], [0, 3]],
        ("Vendor A", "pneumothorax"): [[4, 0], [0, 2]],
        ("Vendor B", "effusion"): [[2, 1], [1, 2]],
        ("Vendor B", "pneumothorax"): [[4, 0], [1, 1]],
    }
    (tmp_path / "export.csv").write_bytes(api.get("validations/1/export/").content)
    assert_reproduced(report["figures"], tmp_path / "export.csv")
