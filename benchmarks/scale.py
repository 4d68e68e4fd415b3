"""The time from a key press to the next film, and pages with 100,000 cases against the same with 100."""

import re
import statistics
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import common
from benchmarks.throughput import dicoms
from tests.support.browsing import Visitor, launch_chromium

FILMS = 20
TABS = ("overview", "classes", "curves", "subgroups", "threshold", "errors")
PAGES = (
    "/cases/",
    "/cases/?label=covid19&sex=F",
    "/api/v1/cases/",
    "/read/resume/",
    "/api/v1/metrics/",
    *(f"/dashboard/{tab}/" for tab in TABS),
)
# From the key press to the first frame that is painted with the next film.
STOPWATCH = """() => {
    window.waits = [];
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    const room = document.getElementById("room");
    const painted = () => setTimeout(() => waits.push(performance.now() - pressed));
    const observer = new MutationObserver(() => room.dataset.showing && requestAnimationFrame(painted));
    observer.observe(room, { attributes: true });
}"""
QUERIES = """
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
client = Client(headers={{"Host": "localhost"}})
client.force_login(User.objects.get(username="ada"), "django.contrib.auth.backends.ModelBackend")
for path in {pages}:
    with CaptureQueriesContext(connection) as queries:
        (client.post if "resume" in path else client.get)(path)
    print(len(queries))
"""


def next_film(browser: Any, options: Any) -> None:
    with common.fresh_site(options.stack) as site:
        common.serve_warm(site)
        site.add_person("ada", "reviewer")
        api = site.api()
        for data in islice(dicoms(options.films), FILMS + 1):
            api.upload(data)
        api.scored()
        page = Visitor(browser, site).sign_in("ada")
        page.goto("/read/")
        page.wait_for_selector("#room[data-showing]")
        page.evaluate(STOPWATCH)
        for _ in range(FILMS):
            page.wait_for_timeout(1500)  # a very quick reader
            page.keyboard.press("1")
        page.wait_for_timeout(1000)
        waits = page.evaluate("waits")
        print(
            f"Key press to the next 3,000 px film, {len(waits)} times: "
            f"median {np.median(waits):.0f} ms, longest {max(waits):.0f} ms"
        )
        page.context.close()


def pages_with(browser: Any, stack: str, cases: int) -> dict[str, tuple[float, str]]:
    with common.fresh_site(stack, PYTHONPATH=str(common.servers.ROOT)) as site:
        site.serve()
        for name in ("ada", "ben"):
            site.add_person(name, "reviewer")
        site.query(f"from benchmarks.many_cases import fill\nfill({cases})")
        page = Visitor(browser, site).sign_in("ada")
        token = re.findall(r'csrfmiddlewaretoken" value="(\w+)', page.content())[0]
        page.goto("/account/")

        def fetch(path: str) -> None:
            method = "POST" if "resume" in path else "GET"
            assert page.request.fetch(path, method=method, headers={"X-CSRFToken": token}).ok

        times = [statistics.median(common.timed(partial(fetch, path)) for _ in range(7)) for path in PAGES]
        print(f"With {cases:,} cases the web process holds {common.memory(site)['web']:.0f} MB")
        page.context.close()
        return dict(
            zip(PAGES, zip(times, site.query(QUERIES.format(pages=PAGES)).split(), strict=True), strict=True)
        )


def main() -> None:
    options = common.arguments(__doc__, stacks=True).parse_args()
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        next_film(browser, options)
        few, many = (pages_with(browser, options.stack, cases) for cases in (100, 100_000))
    for path in PAGES:
        (short, queries), (long, more_queries) = few[path], many[path]
        print(f"{path:32} {1000 * short:4.0f} -> {1000 * long:4.0f} ms, {queries} -> {more_queries} queries")


if __name__ == "__main__":
    main()
