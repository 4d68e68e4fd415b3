import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from classifier.labels import LABELS
from tests.support import phantom
from tests.support.browsing import choose_files, showing
from tests.support.resending import image, tags_of
from tests.support.running import UNGATED
from tests.support.servers import ROOT

KEYS = dict(zip(LABELS, "123", strict=True))
PIXEL = "([x, y]) => [...document.querySelector('canvas').getContext('2d').getImageData(x, y, 1, 1).data]"


@pytest.fixture
def site(new_site):
    site = new_site().serve()
    for name, role in (("ada", "reviewer"), ("ben", "reviewer"), ("cy", "reviewer"), ("lead", "admin")):
        site.add_person(name, role)
    return site


def test_two_readers_an_adjudicator_and_the_lead(site, visit, labelled_films, tmp_path):
    lead, api = visit(site, "lead"), site.api("script")
    lead.goto("/settings/")
    lead.get_by_label("Reads required per case").select_option("Two")
    lead.get_by_role("button", name="Save").click()
    films = [each for number, each in enumerate(labelled_films) if number % 3 != 2 - number // 3 % 3]
    truth = {api.upload(data, patient_id=f"P{n // 2}"): label for n, (_, data, label) in enumerate(films)}
    assert len(api.scored()) == 20
    disputed = list(truth)[3::6]
    ben_says = truth | {case: LABELS[LABELS.index(truth[case]) - 1] for case in disputed}

    readers = [(visit(site, "ada"), truth, []), (visit(site, "ben"), ben_says, [])]
    for page, _, _ in readers:
        page.goto("/read/")
    for _ in range(20):
        for page, answers, order in readers:
            order.append(showing(page, order and order[-1]))
            page.keyboard.press(KEYS[answers[order[-1]]])
            page.wait_for_selector("#room[data-showing], #finished:visible")
            page.keyboard.press(KEYS[answers[order[-1]]])  # a slip, which must not label the next film
    assert readers[0][2] != readers[1][2]
    for page, _, _ in readers:
        expect(page.get_by_text("Nothing more to read")).to_be_visible()
        # Escape ends the run of keys, so that a quick E after a digit is not taken for typing.
        for key in ("Escape", "e", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_text("You read 20 images.")).to_be_visible()

    third, case = visit(site, "cy"), None
    third.goto("/read/")
    for _ in disputed:
        case = showing(third, case)
        expect(third.locator("#reads li")).to_have_count(2)
        third.keyboard.press(KEYS[truth[case]])
        third.keyboard.type("As the first reader says, 1 of 2.")
        third.keyboard.press("Enter")
    expect(third.get_by_text("Nothing more to read")).to_be_visible()
    cases = api.cases()
    assert {case["id"]: case["confirmed_label"] for case in cases} == truth
    assert {case["id"] for case in cases if case["confirmed_by"] == "adjudication"} == set(disputed)
    assert site.query("print(Read.objects.count(), Read.objects.filter(blind=True).count())") == "43 43"

    lead.goto("/dashboard/")
    expect(lead.locator("#kappa")).to_contain_text("100.0% of these were read blind")
    shown = {
        name: lead.locator(f"#{name} .big").inner_text().split()[0]
        for name in ("kappa", "accuracy", "readers")
    }
    matrix = lead.locator(".matrix .cell").all_inner_texts()
    count = int(lead.locator(".matrix a").first.inner_text())
    lead.locator(".matrix a").first.click()
    expect(lead.locator("table.cases tbody tr")).to_have_count(count)
    lead.goto("/dashboard/reports/")
    with lead.expect_download() as download:
        lead.get_by_role("link", name="Export CSV").click()
    download.value.save_as(tmp_path / "export.csv")
    lead.get_by_label("Title").fill("Twenty films")
    lead.get_by_role("button", name="Freeze report").click()
    expect(lead.locator("#kappa .big")).to_contain_text(shown["kappa"])
    assert lead.pdf().startswith(b"%PDF")

    script = [sys.executable, "-I", ROOT / "docs" / "reproduce.py", tmp_path / "export.csv"]
    theirs, ours = json.loads(subprocess.check_output(script)), api.json("metrics/")
    assert [str(count) for row in theirs["confusion_matrix"] for count in row] == matrix
    assert shown["accuracy"] == f"{theirs['accuracy']:.1%}"
    assert shown["kappa"].replace("\N{MINUS SIGN}", "-") == f"{theirs['kappa']:z.2f}"
    assert shown["readers"] == f"{theirs['reader_kappa']:.2f}"
    assert theirs["kappa"] == pytest.approx(ours["kappa"]["value"])
    assert (
        (theirs["blind_share"], theirs["patients"])
        == (ours["blind_share"]["value"], ours["patients"])
        == (1, 10)
    )
    assert theirs["f1"] == pytest.approx([ours["per_class"][label]["f1"] for label in LABELS])
    assert theirs["auc"] == pytest.approx(
        [api.json("metrics/curves/")["roc"][label]["auc"] for label in LABELS]
    )


def test_blind_upload_the_other_keys_and_the_viewer(site, visit):
    page, api = visit(site, "ada"), site.api("script")
    page.goto("/upload/")
    page.get_by_label("Read these blind first").check()
    choose_files(page, {f"covid-{n}.dcm": phantom.dicom(phantom.chest(n, (1400, 1200))) for n in range(3)})
    expect(page.get_by_text("3 of 3")).to_be_visible()
    api.scored()
    assert "covid-" not in page.content()

    page.get_by_role("link", name="Start reading").click()
    first = showing(page)
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("n")
    page.keyboard.type("Effusion")
    page.keyboard.press("Escape")
    page.keyboard.press("o")
    second = showing(page, first)
    page.keyboard.press("s")
    third = showing(page, second)
    with page.expect_response("**/undo/"):
        page.keyboard.press("z")
    assert showing(page, third) == second
    page.close()
    page = visit(site, "ada")
    page.goto("/read/")
    assert showing(page) == second
    page.keyboard.press("u")
    expect(page.locator("#tally")).to_contain_text("2 read in this session · 1 to go")

    page.route("**/answer/", lambda route: route.abort())
    assert showing(page, second) == third
    page.keyboard.press("1")
    expect(page.locator("#error")).to_contain_text("not saved")
    assert showing(page) == third

    page.goto(f"/cases/{first}/")
    expect(page.locator("#reads")).to_contain_text("Effusion")
    readout, canvas = page.locator("[data-readout]"), page.locator("canvas")
    expect(readout).to_contain_text("W 4095")
    page.get_by_label("Heat map").fill("0")
    start, box = readout.inner_text(), canvas.bounding_box()
    middle = [int(box["width"] / 2), int(box["height"] / 2)]

    def changes(action):
        before = canvas.screenshot()
        action()
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return canvas.screenshot() != before

    def drag(button):
        canvas.hover()
        page.mouse.down(button=button)
        page.mouse.move(box["x"] + 200, box["y"] + 300)
        page.mouse.up(button=button)

    assert changes(lambda: page.get_by_label("Heat map").fill("100"))
    assert changes(lambda: page.get_by_label("Heat map").fill("0"))
    grey = page.evaluate(PIXEL, middle)[0]
    assert changes(page.get_by_role("button", name="Invert").click)
    assert page.evaluate(PIXEL, middle)[0] == pytest.approx(255 - grey, abs=2)
    assert changes(lambda: drag("left"))
    expect(readout).not_to_contain_text("W 4095")
    assert changes(lambda: drag("right"))
    assert changes(page.get_by_role("button", name="Zoom in").click)
    page.get_by_role("button", name="Reset").click()
    expect(readout).to_have_text(start)


def test_other_films_side_by_side_presets_rotation_and_a_printout(new_site, visit):
    site = new_site(launcher=UNGATED).serve()
    site.add_person("ada", "reviewer")
    api, page = site.api(), visit(site, "ada")
    earlier = api.upload(image(0))
    case = api.upload(image(1))
    api.upload(image(5, **tags_of(1, SOPInstanceUID="2.25.77", ViewPosition="LL")))
    api.wait()
    api.post(f"cases/{earlier}/reads/", json={"label": "normal"}).raise_for_status()

    page.goto("/read/")
    assert showing(page) == case
    expect(page.locator(".strip button")).to_have_text(["This study · LL", "1 May 2021 · PA"])
    expect(page.locator(".stage + .stage .readout").last).to_contain_text("W 4095")
    page.keyboard.press("1")
    expect(page.locator(".stage")).to_have_count(1)
    expect(page.locator("#tally")).to_contain_text("1 read")

    page.goto(f"/cases/{case}/")
    page.get_by_role("button", name="1 May 2021").click()
    expect(page.locator("[data-caption]")).to_have_text(
        re.compile("1 May 2021 · PA · Model: .+ · Confirmed: Normal")
    )
    viewer = page.locator("#viewer")
    expect(viewer).to_contain_text("Evidence for pneumonia")
    viewer.get_by_label("Window preset").select_option("Lung")
    viewer.get_by_role("button", name="1:1").click()
    viewer.get_by_role("button", name="Rotate").click()
    expect(viewer.locator("[data-readout]")).to_have_text(
        ["W 2662 · L 1433 · 100% · turned 90°", "W 2662 · L 1433 · 90%"]
    )
    viewer.get_by_role("button", name="Reset").click()
    earlier_pane = viewer.locator("canvas").last
    before = earlier_pane.screenshot()
    viewer.locator("canvas").first.press("ArrowLeft")
    assert earlier_pane.screenshot() != before, "Both images pan together."

    page.emulate_media(media="print")
    expect(page.get_by_role("navigation", name="Main")).to_be_hidden()
    expect(page.locator("h1")).to_have_css("color", "rgb(24, 33, 44)")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert re.search(r" [1-9]\d*%", viewer.locator("[data-readout]").first.text_content())
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
