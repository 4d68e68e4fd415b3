"""Times the first display of an image, and the delay between a key press and the next image."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import common
from benchmarks.throughput import dicoms
from tests.support.browsing import Visitor, launch_chromium

FILMS = 12
SHOWN = "#viewer [data-message][hidden]"
# This script measures from a key press until the browser first paints the next image.
STOPWATCH = """() => {
    window.waits = [];
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    const room = document.getElementById("room");
    const painted = () => setTimeout(() => waits.push(performance.now() - pressed));
    const observer = new MutationObserver(() => room.dataset.showing && requestAnimationFrame(painted));
    observer.observe(room, { attributes: true });
}"""


def _open(page: Any, path: str, shown: str) -> None:
    page.goto(path)
    page.wait_for_selector(shown, state="attached")


def next_film(browser: Any, options: Any) -> None:
    with common.fresh_site(options.stack) as site:
        common.serve_warm(site)
        site.add_person("ada", "reviewer")
        api = site.api()
        for data in islice(dicoms(options.films), FILMS + 4):
            api.upload(data)
        cases = [case["id"] for case in api.scored()]
        page = Visitor(browser, site).sign_in("ada")
        for case in cases[:3]:
            opened = common.timed(partial(_open, page, f"/cases/{case}/", SHOWN))
            print(f"From opening a case to its 3,000 px image, which nobody has viewed: {opened:.2f} s")
            api.post(f"cases/{case}/reads/", data={"label": "normal"})
        first = common.timed(partial(_open, page, "/read/", "#room[data-showing]"))
        print(f"From opening the reading room to a 3,000 px image that nobody has viewed: {first:.2f} s")
        page.evaluate(STOPWATCH)
        for _ in range(FILMS):
            page.wait_for_timeout(1500)  # a very quick reader
            page.keyboard.press("1")
        page.wait_for_timeout(1000)
        waits = page.evaluate("waits")
        print(
            f"Key press to the next 3,000 px image, {len(waits)} times: "
            f"median {np.median(waits):.0f} ms, longest {max(waits):.0f} ms"
        )
        page.context.close()


def main() -> None:
    options = common.arguments(__doc__, stacks=True).parse_args()
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        next_film(browser, options)


if __name__ == "__main__":
    main()
