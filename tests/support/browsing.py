import shutil

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.running import PASSWORD
from tests.support.servers import program

CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


def launch_chromium(playwright):
    """Launch Chromium, preferring the headless shell, which has the same engine and starts faster."""
    browser = shutil.which("chromium-headless-shell") or program("chromium")
    return playwright.chromium.launch(executable_path=browser, args=CHROMIUM_OPTIONS)


class Visitor:
    def __init__(self, browser, site):
        self.site, self.faults = site, []
        self.page = browser.new_context(base_url=site.url, viewport={"width": 1440, "height": 900}).new_page()
        self.page.set_default_timeout(90_000)
        self.page.on("pageerror", lambda error: self.faults.append(error.message))
        self.page.on("console", self._check_message)
        self.page.on("request", self._check_request)

    def _check_message(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def _check_request(self, request):
        if not request.url.startswith((self.site.url, "data:")):
            self.faults.append(request.url)

    def sign_in(self, name):
        self.page.goto("/login/")
        self.page.get_by_label("Username").fill(name)
        self.page.get_by_label("Password").fill(PASSWORD)
        self.page.get_by_role("button", name="Sign in").click()
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        return self.page


def serious_faults(page):
    violations = Axe().run(page).response["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    return [(each["id"], [node["html"][:120] for node in each["nodes"][:3]]) for each in serious]


def choose_files(page, films):
    files = [
        {"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in films.items()
    ]
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files(files)


def wait_for_result(page):
    """Wait for the result on a case's page, releasing the case first if the gate held the synthetic image."""
    release, result = page.get_by_role("button", name="Release and score"), page.locator("#result")
    expect(release.or_(result)).to_be_visible()
    if release.is_visible():
        release.click()
    expect(result).to_be_visible()


def showing(page, other_than=None):
    """Wait for the reading room to show a case, advance the page's clock by a second, and return its id.

    The reading room ignores a key that is pressed too soon after an image appears. The page's clock stays
    frozen between calls, so that the test controls this delay.
    """
    page.wait_for_selector(f"#room[data-showing]:not([data-showing='{other_than}'])")
    page.evaluate("() => { const later = performance.now() + 1000; performance.now = () => later; }")
    return page.locator("#room").get_attribute("data-showing")
