"""Compares the site's throughput, from upload to stored result, with `benchmarks.baseline`.

The two run in turns on the same cores.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from more_itertools import chunked
from pydicom import uid
from pydicom.encaps import encapsulate

from benchmarks import common
from classifier.network.engines import CPU_ENGINES
from tests.support import phantom

BASELINE_FILMS = 30
FILES_A_REQUEST = {"png": 20, "dcm": 1}  # The upload page groups them in this way.
ENCODERS: dict[str, Any] = {
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=12),
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="J2K", reversible=True),
}


def pngs(folder: Path) -> Iterator[bytes]:
    return common.distinct(common.pictures(folder, 1024))


def dicoms(folder: Path, syntax: str = uid.ExplicitVRLittleEndian) -> Iterator[bytes]:
    random = np.random.default_rng(0)
    # Fill the low bits with noise, because detector noise is what makes a real X-ray hard to compress.
    films = [
        film.astype(np.uint16) * 16 + random.integers(0, 16, film.shape, np.uint16)
        for film in common.pictures(folder, 3000)[:6]
    ]
    for number, film in enumerate(cycle(films)):
        film[-1, -1] = number % 4096
        dataset = phantom.dataset(
            film,
            TransferSyntaxUID=syntax,
            SOPInstanceUID=f"2.25.1{number}",
            StudyInstanceUID=f"2.25.2{number}",
        )
        if syntax in ENCODERS:
            dataset.PixelData = encapsulate([ENCODERS[syntax](film)])
        yield phantom.written(dataset)


def baseline_rate(site: Any, files: list[bytes], kind: str) -> float:
    paths = [site.folder / f"{number}.{kind}" for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    command = [sys.executable, "-m", "benchmarks.baseline", *paths]
    return len(files) / float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])


def send_in_batch(api: Any, files: list[bytes], kind: str) -> None:
    batch = api.upload_batch({}, expected=len(files))
    for group in chunked(enumerate(files), FILES_A_REQUEST[kind]):
        parts = [("files", (f"{number}.{kind}", data)) for number, data in group]
        api.post(f"batches/{batch}/files/", files=parts).raise_for_status()


def send_singly(api: Any, files: list[bytes], kind: str) -> None:
    for data in files:
        api.upload(data, f"image.{kind}")


WAYS = {"in a batch": send_in_batch, "one image per request": send_singly}


def site_rate(site: Any, api: Any, files: list[bytes], kind: str, send: Any = send_in_batch) -> float:
    finished, scored = site.log.count("Case finished"), api.count("scored")
    started = time.perf_counter()
    send(api, files, kind)
    common.wait_for_outcomes(site, finished + len(files))
    rate = len(files) / (time.perf_counter() - started)
    assert api.count("scored") == scored + len(files), "A held image skips the network."
    return rate


def main() -> None:
    parser = common.arguments(__doc__, stacks=True)
    parser.add_argument(
        "--engine", choices=CPU_ENGINES, default="int8", help="a CPU with only AVX2 uses float"
    )
    parser.add_argument("--only", default="", help="run only the formats whose title contains this text")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for title, kind, source, films in (
        ("1,024 px PNG", "png", pngs, 150),
        ("3,000 px DICOM, uncompressed", "dcm", dicoms, 40),
        ("3,000 px DICOM, JPEG-LS", "dcm", partial(dicoms, syntax=uid.JPEGLSLossless), 20),
        ("3,000 px DICOM, JPEG Lossless", "dcm", partial(dicoms, syntax=uid.JPEGLosslessSV1), 20),
        ("3,000 px DICOM, JPEG 2000", "dcm", partial(dicoms, syntax=uid.JPEG2000Lossless), 8),
    ):
        if options.only not in title:
            continue
        with common.fresh_site(options.stack) as site:
            common.serve_warm(site, options.engine)
            api, supply, rates = site.api(), source(options.films), []
            for _ in range(options.rounds):
                sets = [list(islice(supply, films)) for _ in WAYS]
                baseline = baseline_rate(site, sets[0][: min(BASELINE_FILMS, films // 2)], kind)
                ways = zip(sets, WAYS.values(), strict=True)
                rates.append([baseline, *(site_rate(site, api, files, kind, send) for files, send in ways)])
            baselines, *columns = zip(*rates, strict=True)
            print(f"{title}: baseline {statistics.median(baselines):.1f} images per second")
            for way, ours in zip(WAYS, columns, strict=True):
                ratios = ", ".join(f"{rate / base:.2f}" for rate, base in zip(ours, baselines, strict=True))
                print(f"  {way}: {statistics.median(ours):.1f}, ratios {ratios}")
            stored = sum(path.stat().st_size for path in site.data.glob("files/cases/*/*/*")) / (
                films * options.rounds * len(WAYS)
            )
            times = site.query(
                "from django.db.models import Avg\n"
                "print(Prediction.objects.aggregate(Avg('decode_ms'), Avg('score_ms')))"
            )
            print(
                f"  {stored / common.MB:.2f} MB stored per image, "
                f"of which {len(sets[0][0]) / common.MB:.2f} original; {times}"
            )


if __name__ == "__main__":
    main()
