"""Times a large ZIP upload in a browser, and the refusal of decompression bombs and oversized uploads."""

import time
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import common
from benchmarks.throughput import pngs
from tests.support import hostile
from tests.support.browsing import Visitor, launch_chromium
from tests.support.servers import until


def zip_through_browser(browser: Any, supply: Iterator[bytes], films: int) -> dict[str, float]:
    with common.fresh_site() as site:
        common.serve_warm(site)
        site.add_person("lead", "admin")
        with zipfile.ZipFile(site.folder / "films.zip", "w") as archive:
            for number in range(films):
                archive.writestr(f"study/{number}.png", next(supply))
        page, colleague = Visitor(browser, site).sign_in("lead"), Visitor(browser, site).sign_in("lead")
        page.goto("/upload/")
        started, waits = time.perf_counter(), []
        with common.peak_memory(site) as peaks:
            page.set_input_files("#files", site.folder / "films.zip")
            while site.log.count("Case finished") < films:
                waits += [
                    common.timed(partial(colleague.request.get, path)) for path in ("/cases/", "/dashboard/")
                ]
                time.sleep(1)
        seconds = time.perf_counter() - started
        page.get_by_text(f"{films:,} of {films:,}").wait_for()
        print(
            f"ZIP of {films}: {seconds:.0f} s; a colleague's pages took {np.median(waits):.2f} s, at worst "
            f"{max(waits):.2f} s; peak web {peaks['web']:.0f} MB, worker {peaks['worker']:.0f} MB"
        )
        for each in (page, colleague):
            each.context.close()
        return peaks


def refusals() -> None:
    with common.fresh_site() as site:
        common.serve_warm(site)
        api, picture, archive = site.api(), hostile.png_bomb(), hostile.zip_bomb()
        hostile.cap_memory(site)

        def picture_bomb() -> None:
            case = api.upload(picture)
            until(lambda: api.json(f"cases/{case}/")["status"] == "refused", pause=0.02)

        def archive_bomb() -> None:
            assert api.json(f"batches/{api.upload_batch({'bomb.zip': archive})}/")["counts"]["refused"] == 1

        def oversized() -> None:
            assert hostile.announce_upload(site, api, "cases/", 3 * 10**9)[0] == 413

        for refusal in (picture_bomb, archive_bomb, oversized):
            print(f"Under a 2 GB cap, {refusal.__name__} is refused in {common.timed(refusal):.2f} s")


def main() -> None:
    supply = pngs(common.arguments(__doc__).parse_args().films)
    refusals()
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        few, many = (zip_through_browser(browser, supply, films) for films in (200, 2000))
    print("Memory at 2,000 against 200:", {name: round(many[name] / few[name], 2) for name in few})


if __name__ == "__main__":
    main()
