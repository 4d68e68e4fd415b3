"""An admin imports a score sheet, corrects its threshold and removes it, in a browser."""

from playwright.sync_api import expect

from tests.support.phantom import film
from tests.support.running import UNGATED

SHEET = b"file,effusion,pneumothorax\n0.png,87.5,no\n1.png,4.25,suspected\n2.png,-1,yes\n"


def test_an_admin_imports_corrects_and_removes_a_sheet(new_site, visit):
    site = new_site(launcher=UNGATED).serve()
    site.add_person("ada", "admin")
    api = site.api("script")
    for number in range(3):
        api.upload(film(number), f"{number}.png")
    api.wait()
    page = visit(site, "ada")

    page.goto("/models/scores/")
    page.set_input_files("#id_file", {"name": "scores.csv", "mimeType": "text/csv", "buffer": SHEET})
    page.get_by_label("The model's name").fill("Vendor 3")
    page.get_by_label("Finding that the sheet scores").select_option("effusion")
    page.get_by_label("Scores are out of").fill("100")
    page.get_by_text("Add more findings").click()
    page.get_by_role("checkbox", name="Pneumothorax").check()
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("give a threshold")
    page.get_by_label("Threshold for Pleural effusion").fill("0.35")
    page.get_by_role("button", name="Update the scores").click()
    expect(page.get_by_role("alert")).to_contain_text("35% is a threshold of 35")
    page.get_by_label("Threshold for Pleural effusion").fill("35")
    page.get_by_role("button", name="Update the scores").click()
    expect(page.locator("#scores")).to_contain_text("Positive at the threshold 35: 1 of 2.")
    page.get_by_role("button", name="Import 3 rows").click()
    expect(page.get_by_text("Rows imported: 3 of 3.")).to_be_visible()

    model = f"models/{api.get('models/').json()['results'][0]['id']}/"
    page.goto(f"/{model}")
    page.get_by_label("Threshold, out of 100").fill("4")
    page.get_by_role("button", name="Save the threshold").click()
    expect(page.get_by_text("The threshold is saved")).to_be_visible()
    assert api.get(model).json()["thresholds"] == {"effusion": 0.04, "pneumothorax": None}

    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Remove this finding").last.click()
    page.get_by_role("button", name="Remove the model and its 3 results").click()
    page.wait_for_url("**/models/")
    assert ["This cannot be undone" in each for each in questions] == [True, True]
    assert api.get(model).status_code == 404
