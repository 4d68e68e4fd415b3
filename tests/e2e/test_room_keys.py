"""Keys in the reading room: findings, drafts, and presses that must not label an image."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.network import Network
from tests.support.running import PASSWORD, UNGATED
from tests.support.servers import ROOT

SET_UP = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from classifier.services.reading.reads import record_read
from classifier.services.validations import plans
from tests.support import records
ada, ben, cy = (User.objects.create(username=name, role="reviewer") for name in ("ada", "ben", "cy"))
ada.set_password({PASSWORD!r})
ada.save()
cases = [records.scored() for _ in range(6)]
"""
ROUTINE_FINDINGS = 'Finding.objects.filter(code__in=["effusion", "nodule"]).update(routine=True)\n'
DISPUTES = """
SiteSettings.load()
SiteSettings.objects.update(reads_required=2)
for case in cases:
    record_read(ben, case, "pneumonia", findings={"effusion": True, "nodule": True})
    record_read(cy, case, "covid19", findings={"effusion": True, "nodule": False})
"""
VALIDATION = """
vendor = records.vendor(effusion=0.5, nodule=0.5)
for case in cases:
    records.score(case, vendor, effusion=0.2, nodule=0.7)
plan = Validation(name="Study", lead=ben, targets=["effusion", "nodule"], reads_required=1)
plan.one_film_a_patient = False
from classifier.filters.cohorts import selection_of
plans.start(ben, plans.save(ben, plan, [vendor], plans.People([ada], [])), selection_of({}))
"""


class Room:
    """Ada's reading room, in a browser whose clock moves only when the test moves it."""

    def __init__(self, site, page, path):
        self.site, self.page, self.path = site, page, path
        self.note, self.error = page.locator("#note"), page.locator("#error")
        self.marks = page.locator("[data-finding][aria-pressed=true] span")
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.goto(path)

    def showing(self):
        """Return the image on the screen, after a pause that makes the next key deliberate."""
        self.page.wait_for_selector("#room[data-showing]")
        self.page.clock.run_for(2000)
        return self.page.locator("#room").get_attribute("data-showing")

    def press(self, *keys):
        for key in keys:
            self.showing()
            self.page.keyboard.press(key)
        self.page.clock.run_for(2000)

    def type(self, text, gap):
        for key in text:
            self.page.keyboard.press(key)
            self.page.clock.run_for(gap)

    def hold(self, key):
        for _ in range(4):
            self.showing()
            self.page.keyboard.down(key)
        self.page.keyboard.up(key)

    def saved(self, count):
        expect(self.page.locator("#tally")).to_contain_text(f"{count} read")

    def state(self):
        """Return what the server holds, once the page has nothing more to send."""
        self.page.clock.run_for(2000)
        is_busy = "() => !dispatchEvent(new Event('beforeunload', { cancelable: true }))"
        while self.page.evaluate(is_busy):
            self.page.wait_for_timeout(20)
        token = next(each["value"] for each in self.page.context.cookies() if each["name"] == "csrftoken")
        return self.page.request.post(f"{self.path}resume/", form={"csrfmiddlewaretoken": token}).json()

    def reads(self):
        self.state()
        rows = (
            "Read.objects.current().filter(reviewer__username='ada').values_list('label', 'findings', 'note')"
        )
        return json.loads(self.site.query(f"import json; print(json.dumps(list({rows})))"))


@pytest.fixture
def open_room(new_site, visit):
    def open_with(code="", path="/read/"):
        site = new_site(launcher=UNGATED).serve()
        site.query(SET_UP + code)
        return Room(site, visit(site, "ada"), path)

    return open_with


def test_every_character_of_an_adjudicators_reason_is_text(open_room):
    room = open_room(ROUTINE_FINDINGS + DISPUTES)
    room.showing()
    expect(room.page.locator("#reads li").first).to_contain_text("Other pneumonia; Pleural effusion: present")
    expect(room.marks).to_have_text(["Pleural effusion"])

    room.type(["o", *"2cm nodule", "Enter"], gap=100)

    assert room.reads() == [["other_finding", {"effusion": "present", "nodule": "absent"}, "2cm nodule"]]


def test_holding_enter_labels_one_image_in_routine_reading(open_room):
    room = open_room(DISPUTES)
    room.press("2", *"Lobar")
    room.hold("Enter")
    assert room.state()["done"] == 1

    room.page.get_by_role("button", name="Skip").focus()
    room.hold("Enter")
    assert room.state()["skipped"] == 1


def test_holding_enter_confirms_one_image_in_a_validation(open_room):
    room = open_room(VALIDATION, "/validations/1/read/")
    room.hold("Enter")
    assert room.state()["done"] == 1

    for done, name in enumerate(("Confirm", "Unreadable"), 2):
        room.page.get_by_role("button", name=name).focus()
        room.hold("Enter")
        assert room.state()["done"] == done

    room.press("n", *"Hazy")
    room.hold("Enter")
    assert room.state()["done"] == 3

    # Enter confirms after a click, and does not press the clicked button again.
    room.page.get_by_role("button", name="Pleural effusion").click()
    room.press("Enter")
    assert room.state()["last"]["draft"] == {"note": "Hazy", "marks": ["effusion"], "confidence": None}


def test_an_early_mark_and_a_change_of_window_do_not_lose_the_mark_or_the_confidence(open_room):
    room = open_room(VALIDATION, "/validations/1/read/")
    room.showing()
    room.type(["Enter", "2"], gap=250)
    expect(room.marks).to_have_count(1)
    room.press("c")
    room.page.reload()
    room.showing()
    expect(room.page.locator("#confidence")).to_have_value("5")

    room.type(["1", "w", "Enter"], gap=500)

    room.saved(2)
    assert sorted(room.state()["last"]["draft"]["marks"]) == ["effusion", "nodule"]


def test_an_answer_after_an_undo_that_is_refused_is_not_saved(open_room):
    room = open_room()
    case = room.showing()
    room.press("1")
    room.saved(1)
    assert room.page.request.get(f"/cases/{case}/").ok  # Seeing the result makes the read final.

    with Network(room.page).being("late"):
        room.press("z")
        assert room.showing() == case
        room.press("2")

    assert room.reads() == [["normal", {}, ""]]
    expect(room.error).to_contain_text("was not undone")
    expect(room.error).to_contain_text("Other pneumonia: not saved")


def test_notes_and_marks_stay_with_their_image_until_the_reader_leaves(open_room):
    room = open_room(ROUTINE_FINDINGS)
    page, case = room.page, room.showing()

    def has_its_draft():
        assert room.showing() == case
        expect(room.note).to_have_value("Mr Doe")
        expect(room.marks).to_have_text(["Pleural effusion"])

    def reload():
        room.state()
        page.reload()

    def stored():
        return page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    room.note.fill("Mr Doe")
    room.press("Escape", "4", "1")
    expect(page.locator("#contradiction")).to_contain_text("so the image cannot be normal")
    reload()
    has_its_draft()
    for key in "so":
        room.press(key)
        assert room.showing() != case
        expect(room.note).to_have_value("")
        expect(room.marks).to_have_count(0)
        reload()
        room.press("z")
        has_its_draft()
        room.state()
    with Network(page).being("lost"):
        room.press("o")
        expect(room.error).to_contain_text("not saved")
    has_its_draft()

    page.get_by_role("button", name="End session").click()
    expect(page.get_by_role("dialog")).to_contain_text("will be discarded", use_inner_text=True)
    page.get_by_role("button", name="End now").click()
    expect(page.get_by_role("heading", name="Your session")).to_be_visible()
    assert "Doe" not in stored()

    page.goto("/read/")
    room.note.fill("Mr Doe")
    page.get_by_role("link", name="Leave for now").click()
    assert "Doe" in stored()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/login/**")
    assert "Doe" not in stored()


def test_typing_outside_the_note_changes_nothing(open_room):
    room = open_room(ROUTINE_FINDINGS)
    room.press("1", "4")
    before, case = room.state(), room.showing()
    sentences = [
        "opacity seen",
        "unsure",
        "see prior",
        "zone 2",
        "2 cm",
        "54 years",
        "effusion",
        "was",
        "so",
        "sat",
        "2nd",
    ]

    for gap in (80, 450):
        for sentence in sentences:
            room.type([*sentence, "Enter"], gap)
            expect(room.page.locator("#typing")).to_be_visible()
            assert (room.state(), room.showing()) == (before, case), sentence
            expect(room.marks).to_have_text(["Pleural effusion"])

    room.press("e")
    expect(room.page.get_by_role("dialog")).to_contain_text("End this session?")
    room.press("Escape")
    assert room.state() == before
    # Quick keys that are not words still work.
    room.type("52", gap=80)
    assert room.reads()[1:] == [["pneumonia", {"effusion": "present", "nodule": "present"}, ""]]
