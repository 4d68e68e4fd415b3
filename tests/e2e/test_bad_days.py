"""Tests that no answer is lost with fast typing, concurrent readers, or late, lost or repeated responses."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import choose_files, showing
from tests.support.network import Network
from tests.support.phantom import film
from tests.support.resending import image
from tests.support.running import PASSWORD, UNGATED
from tests.support.servers import until

WEATHERS = ("late", "doubled")


@pytest.fixture
def site(new_site):
    site = new_site(launcher=UNGATED).serve()
    for name, role in (("ada", "reviewer"), ("lead", "admin")):
        site.add_person(name, role)
    site.script = site.api("script")
    return site


def add_cases(site, count):
    cases = [site.script.upload(film(number), f"{number}.png") for number in range(count)]
    site.script.wait()
    return cases


def label_of(site, case):
    return site.script.json(f"cases/{case}/")["confirmed_label"] or ""


def becomes(page, site, case, label):
    # The browser's requests only move while Playwright is being called.
    until(lambda: page.wait_for_timeout(50) or label_of(site, case) == label, 60)


def saved(page, count):
    expect(page.locator("#tally")).to_contain_text(f"{count} read in this session")


def expire(page):
    page.context.clear_cookies(name="sessionid")


def sign_in_here(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def sign_in_beside(page, name):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in again in a new tab").click()
    sign_in_here(opened.value, name)
    opened.value.close()


def test_the_reading_room(site, visit):
    add_cases(site, 9)
    page, ben = visit(site, "ada"), site.api("ben", "reviewer")
    network, keys, error = Network(page), page.keyboard, page.locator("#error")
    page.goto("/read/")
    case = None

    for done, weather in enumerate(WEATHERS, 1):
        case = showing(page, case)
        with network.being(weather):
            keys.press("1")
            showing(page, case)
            keys.press("z")
            assert showing(page) == case
            keys.press("2")
        becomes(page, site, case, "pneumonia")
        saved(page, done)
        assert sum(bool(each["confirmed_label"]) for each in site.script.cases()) == done
        expect(error).to_be_hidden()

    for done, weather in enumerate(("lost", "unanswered"), 3):
        case = showing(page, case)
        page.locator("#note").fill("Left base")
        with network.being(weather):
            page.get_by_role("button", name="COVID-19").click()
            expect(error).to_contain_text("not saved")
        assert showing(page) == case
        expect(page.locator("#note")).to_have_value("Left base")
        keys.press("3")
        becomes(page, site, case, "covid19")
        saved(page, done)
        reads = site.script.json(f"cases/{case}/reads/")
        assert [(read["label"], read["note"]) for read in reads] == [("covid19", "Left base")]

    case = showing(page, case)
    assert ben.post(f"cases/{case}/reads/", data={"label": "normal"}).status_code == 201
    page.locator("#note").fill("Hazy")
    page.get_by_role("button", name="Other pneumonia").click()
    expect(error).to_contain_text("not saved")
    assert (showing(page), label_of(site, case)) == (case, "normal")
    expect(page.locator("#note")).to_have_value("Hazy")
    with page.expect_response("**/skip/"):
        keys.press("s")

    case = showing(page, case)
    expire(page)
    keys.press("1")
    expect(error).to_contain_text("signed out")
    sign_in_beside(page, "ada")
    assert showing(page) == case
    keys.press("1")
    saved(page, 5)
    assert label_of(site, case) == "normal"

    case = showing(page, case)
    with network.being("late", then="lost"):
        keys.press("2")
        page.get_by_role("button", name="End session").click()
        page.get_by_role("button", name="End now").click()
    expect(error).to_contain_text("The session has not ended.")
    assert (showing(page), label_of(site, case)) == (case, "")


def test_the_dashboard(site, visit):
    cases = add_cases(site, 4)
    page = visit(site, "ada")
    network = Network(page)
    page.goto("/dashboard/")

    for case, weather in zip(cases, WEATHERS, strict=False):
        with network.being(weather):
            page.locator(f"#normal-{case}").click()
            page.locator(f"#covid19-{case}").click()
        expect(page.locator(f"#covid19-{case}")).to_have_attribute("aria-pressed", "true")
        assert label_of(site, case) == "covid19"

    button = page.locator(f"#pneumonia-{cases[2]}")
    with network.being("unanswered"):
        button.click()
        expect(page.locator("#connection")).to_be_visible()
    button.click()
    expect(button).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#connection")).to_be_hidden()
    assert len(site.script.json(f"cases/{cases[2]}/reads/")) == 1

    expire(page)
    page.locator(f"#normal-{cases[3]}").click()
    sign_in_here(page, "ada")
    expect(page).to_have_url("/dashboard/")
    assert label_of(site, cases[3]) == ""

    page.goto("/dashboard/threshold/")
    page.get_by_label("Prevalence").fill("7")
    expect(page.locator("#decision")).to_contain_text("a prevalence of 7%")
    page.reload()
    expect(page.locator("#decision")).to_contain_text("a prevalence of 7%")

    page.goto("/dashboard/reports/")
    expire(page)
    page.get_by_role("link", name="Export CSV").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_forms_act_once_and_survive_an_expired_session(site, visit):
    cases = add_cases(site, 5)
    page = visit(site, "lead")
    network = Network(page)

    for number, weather in enumerate(("fine", "doubled")):

        def send(name, weather=weather):
            with network.being(weather), page.expect_navigation() as navigation:
                page.get_by_role("button", name=name).evaluate(
                    "(button) => { button.click(); button.click(); }"
                )
            assert navigation.value.ok

        page.goto("/users/")
        page.get_by_label("Username").fill(f"Özlem{number}")
        for field in page.get_by_label("Password").all():
            field.fill(PASSWORD)
        send("Add user")
        expect(page.get_by_role("link", name=f"Özlem{number}")).to_have_count(1)

        page.goto(f"/cases/{cases.pop()}/erase/")
        send("Erase this case")
        assert len(site.script.cases()) == len(cases)

        page.goto("/labels/")
        sheet = f"file,label\n{number}.png,normal\n".encode()
        page.set_input_files("#id_file", {"name": "labels.csv", "mimeType": "text/csv", "buffer": sheet})
        page.get_by_role("button", name="Preview").click()
        send("Import 1 row")

        page.goto("/dashboard/reports/")
        page.get_by_label("Title").fill("May")
        send("Freeze report")
        assert site.script.json("reports/")["count"] == number + 1
    assert site.query("print(AuditEvent.objects.filter(action__contains='import').count())") == "2"

    page.goto("/account/")
    page.locator("#id_name").fill("PACS")
    page.get_by_role("button", name="Create token").click()
    expect(page.locator("#new-token")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)

    page.goto("/cases/")
    expire(page)
    page.get_by_role("searchbox").fill("1.png")
    page.get_by_role("button", name="Search").click()
    sign_in_here(page, "lead")
    expect(page.get_by_role("heading", name="Cases", level=1)).to_be_visible()

    page.goto("/upload/")
    page.get_by_label("Patient id").fill("P1")
    expire(page)
    choose_files(page, {f"{n}.dcm": image(20 + n, PatientID=f"OWN{n}") for n in range(2)})
    sign_in_beside(page, "lead")
    page.get_by_role("button", name="Try again").click()
    page.get_by_role("button", name="They are one patient").click()
    expect(page.get_by_text("2 of 2")).to_be_visible()
    assert len(site.script.cases()) == len(cases) + 2
    visit(site, "özlem0")
