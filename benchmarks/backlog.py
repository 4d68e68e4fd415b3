"""Measures how long a single upload waits behind a backlog, and whether memory grows during the backlog."""

import time
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.throughput import pngs
from tests.support.servers import until

SINGLES = 60
BATCH = 250


def score_one(api: Any, data: bytes) -> None:
    case = api.upload(data)
    until(lambda: api.json(f"cases/{case}/")["prediction"], pause=0.02)


def spread(seconds: list[float]) -> str:
    return f"median {np.median(seconds):.2f} s, 95th percentile {np.percentile(seconds, 95):.2f} s"


def main() -> None:
    parser = common.arguments(__doc__, stacks=True)
    parser.add_argument("--batches", type=int, default=20, help=f"the number of batches of {BATCH} images")
    options = parser.parse_args()
    supply, images = pngs(options.films), BATCH * options.batches
    with common.fresh_site(options.stack) as site:
        common.serve_warm(site)
        bulk, clinician = site.api(), site.api("clinician", "clinician")
        idle = []
        for data in islice(supply, 20):
            time.sleep(0.3)
            idle.append(common.timed(partial(score_one, clinician, data)))
        print(f"Single upload, idle site: {spread(idle)}")
        early: Any = None
        with common.peak_memory(site) as peaks:
            for _ in range(options.batches):
                bulk.upload_batch({f"{n}.png": next(supply) for n in range(BATCH)})
                early = early or (site.log.count("Case finished"), common.memory(site))
            waits = [common.timed(partial(score_one, clinician, data)) for data in islice(supply, SINGLES)]
            left = bulk.count("queued")
            assert left >= images // 4
            print(f"Single upload, {left} or more waiting: {spread(waits)}")
            common.wait_for_outcomes(site, images + SINGLES + len(idle))
            bulk.json("metrics/")
        for when, sizes in (
            (f"after {early[0]} images", early[1]),
            (f"after {images}", common.memory(site)),
            ("peak", peaks),
        ):
            print(f"Memory {when}: web {sizes['web']:.0f} MB, worker {sizes['worker']:.0f} MB")


if __name__ == "__main__":
    main()
