"""Upload to stored result against the baseline, in turns, on the same cores."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from classifier.network.engines import CPU_ENGINES
from tests.support import phantom

ROUNDS = 3
BASELINE_FILMS = 30
FILES_A_REQUEST = {"png": 20, "dcm": 1}  # as the upload page groups them


def pngs(folder: Path) -> Iterator[bytes]:
    return common.distinct(common.pictures(folder, 1024))


def dicoms(folder: Path) -> Iterator[bytes]:
    random = np.random.default_rng(0)
    # A detector's noise fills the low bits, and is what makes a real film hard to compress.
    films = [
        film.astype(np.uint16) * 16 + random.integers(0, 16, film.shape, np.uint16)
        for film in common.pictures(folder, 3000)[:6]
    ]
    files = [phantom.dicom(film) for film in films]
    return (files[number % len(files)][:-2] + (number % 4096).to_bytes(2, "little") for number in count())


def baseline_rate(site: Any, files: list[bytes], kind: str) -> float:
    paths = [site.folder / f"{number}.{kind}" for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    command = [sys.executable, "-m", "benchmarks.baseline", *paths]
    return len(files) / float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])


def site_rate(site: Any, api: Any, files: list[bytes], kind: str) -> float:
    finished, size = site.log.count("Case finished"), FILES_A_REQUEST[kind]
    started = time.perf_counter()
    batch = api.upload_batch({}, expected=len(files))
    for first in range(0, len(files), size):
        group = [
            ("files", (f"{first}-{n}.{kind}", data)) for n, data in enumerate(files[first : first + size])
        ]
        api.post(f"batches/{batch}/files/", files=group).raise_for_status()
    common.wait_for_outcomes(site, finished + len(files))
    rate = len(files) / (time.perf_counter() - started)
    assert api.json(f"batches/{batch}/")["counts"]["scored"] == len(files), "A held film skips the network."
    return rate


def main() -> None:
    parser = common.arguments(__doc__, stacks=True)
    parser.add_argument("--engine", choices=CPU_ENGINES, default="int8", help="float is what AVX2 gets")
    parser.add_argument("--only", default="", help="a word of the kind of film")
    options = parser.parse_args()
    for title, kind, source, films in (
        ("1,024 px PNG", "png", pngs, 300),
        ("3,000 px DICOM, uncompressed", "dcm", dicoms, 90),
    ):
        if options.only not in title:
            continue
        with common.fresh_site(options.stack) as site:
            common.serve_warm(site, options.engine)
            api, supply, rates = site.api(), source(options.films), []
            for _ in range(ROUNDS):
                files = list(islice(supply, films))
                rates.append(
                    (baseline_rate(site, files[:BASELINE_FILMS], kind), site_rate(site, api, files, kind))
                )
            baseline, ours = (statistics.median(column) for column in zip(*rates, strict=True))
            ratios = ", ".join(f"{second / first:.2f}" for first, second in rates)
            stored = sum(path.stat().st_size for path in site.data.glob("files/cases/*/*/*")) / films / ROUNDS
            times = site.query(
                "from django.db.models import Avg\n"
                "print(Prediction.objects.aggregate(Avg('decode_ms'), Avg('score_ms')))"
            )
            print(f"{title}: baseline {baseline:.1f} films/s, CXRweb {ours:.1f}, ratios {ratios}")
            print(
                f"  {stored / common.MB:.2f} MB stored a film, "
                f"of which {len(files[0]) / common.MB:.2f} original; {times}"
            )


if __name__ == "__main__":
    main()
