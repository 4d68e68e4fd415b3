"""Measures page times and web server memory during 50 stalled downloads, 50 slow uploads and 12 ZIPs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice

from benchmarks import common
from benchmarks.scale import signed_in
from benchmarks.throughput import dicoms
from tests.support import hostile, phantom
from tests.support.running import Api

CROWD = 50
ARCHIVES = 12
FILMS_AN_ARCHIVE = 3


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    films = dicoms(options.films)
    archive = phantom.archive({f"{n}.dcm": film for n, film in enumerate(islice(films, FILMS_AN_ARCHIVE))})
    with common.fresh_site() as site, ExitStack() as clients, ThreadPoolExecutor(ARCHIVES) as senders:
        common.serve_warm(site)
        site.add_person("ada", "reviewer")
        api, page = site.api(), partial(signed_in(site, "ada"), "/cases/")
        case = api.upload(next(films))
        alone = max(common.timed(page) for _ in range(5))
        with common.peak_memory(site) as peaks:
            for _ in range(CROWD):
                clients.enter_context(hostile.stalled_download(site, api, f"cases/{case}/original/"))
                clients.enter_context(hostile.slow_upload(site, api))
            sending = [
                senders.submit(Api(site, api.token).upload_batch, {"a.zip": archive}) for _ in range(ARCHIVES)
            ]
            beside = []
            while not all(each.done() for each in sending):
                beside.append(common.timed(page))
        print(
            f"Slowest page when idle: {alone:.2f} s. Slowest of {len(beside)} under load: {max(beside):.2f} s"
        )
        print(f"The web process's peak memory: {peaks['web']:.0f} MB")


if __name__ == "__main__":
    main()
