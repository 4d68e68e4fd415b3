"""Compares C-STORE with HTTP on 3,000 px images, and times one image until its result reaches the sender."""

import statistics
import subprocess
import time
from contextlib import closing
from itertools import islice
from typing import Any

from benchmarks import common
from benchmarks.throughput import dicoms, site_rate
from tests.support.pacs import Archive
from tests.support.servers import free_port, program, until

FILMS = 30
ROUNDS = 3


def c_store(site: Any, files: list[bytes]) -> float:
    """Send the files with DCMTK's storescu, and return the time at which sending started."""
    paths = [site.folder / f"{number}.dcm" for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    to_us = ["-aet", "PACS", "-aec", "CXRWEB", "127.0.0.1", site.environment["CXRWEB_DICOM_PORT"]]
    started = time.perf_counter()
    subprocess.run([program("storescu", "/usr/bin"), "--max-send-pdu", "131072", *to_us, *paths], check=True)
    return started


def main() -> None:
    supply = dicoms(common.arguments(__doc__).parse_args().films)
    with common.fresh_site(CXRWEB_DICOM_PORT=str(free_port())) as site, closing(Archive()) as peer:
        common.serve_warm(site)
        add_peer = ("add_peer", "PACS", "--aet", "PACS", "--host", "127.0.0.1", "--port", peer.port)
        site.run(*add_peer)
        api = site.api()
        for _ in range(ROUNDS):
            by_http = site_rate(site, api, list(islice(supply, FILMS)), "dcm")
            finished = site.log.count("Case finished")
            started = c_store(site, list(islice(supply, FILMS)))
            common.wait_for_outcomes(site, finished + FILMS)
            by_dicom = FILMS / (time.perf_counter() - started)
            print(f"HTTP {by_http:.1f} images/s, C-STORE {by_dicom:.1f}: {by_dicom / by_http:.2f}")
        peer.start()
        site.run(*add_peer, "--send-results")
        trips = []
        for data in islice(supply, 5):
            peer.received.clear()
            started = c_store(site, [data])
            until(lambda: len(peer.received) == 2, pause=0.01)
            trips.append(time.perf_counter() - started)
        print(
            f"Until the DICOM node has the result: median {statistics.median(trips):.2f} s, "
            f"longest {max(trips):.2f} s"
        )


if __name__ == "__main__":
    main()
