"""Measures the highest rate that the queue and the database allow, with decoding and scoring stubbed out."""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import common
from tests.support import phantom

LAUNCHER = (sys.executable, Path(__file__).with_name("no_op_launcher.py"))


def archive(numbers: range) -> bytes:
    """Return a ZIP of small DICOM files, each with its own patient and study."""
    pixels = phantom.chest(size=(64, 56))
    return phantom.archive(
        {
            f"{number}.dcm": phantom.dicom(
                pixels,
                PatientID=f"P{number}",
                AccessionNumber=f"A{number}",
                StudyInstanceUID=f"2.25.1{number}",
                SOPInstanceUID=f"2.25.2{number}",
            )
            for number in numbers
        }
    )


def lock_seconds(site: Any, part: str) -> float:
    path = site.folder / f"lock-{part}"
    return sum(map(float, path.read_text().split())) if path.exists() else 0


def one_round(site: Any, api: Any, numbers: range) -> tuple[float, float, float]:
    """Return images per second, and how long the workers and intake each hold the lock (ms per image)."""
    (pause := site.folder / "paused").touch()
    before = {part: lock_seconds(site, part) for part in ("worker", "web")}
    batch = api.upload_batch({"images.zip": archive(numbers)})
    site.query("from classifier.services.shared.wakeups import wake\nwake('scoring', 2)")
    started = time.perf_counter()
    pause.unlink()
    common.wait_for_outcomes(site, numbers.stop)
    rate = len(numbers) / (time.perf_counter() - started)
    assert api.json(f"batches/{batch}/")["counts"]["scored"] == len(numbers)
    workers, intake = (1000 * (lock_seconds(site, part) - before[part]) / len(numbers) for part in before)
    return rate, workers, intake


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    parser.add_argument("--images", type=int, default=3000, help="the number of images in each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with common.fresh_site(options.stack, launcher=LAUNCHER) as site:
        common.serve_warm(site)
        api, size = site.api(), options.images
        rounds = [one_round(site, api, range(n * size, (n + 1) * size)) for n in range(options.rounds)]
    titles = (
        "Images per second",
        "Workers hold the lock, ms per image",
        "Intake holds the lock, ms per image",
    )
    for title, values in zip(titles, zip(*rounds, strict=True), strict=True):
        print(f"{title}: median {statistics.median(values):.3g} of {', '.join(f'{v:.3g}' for v in values)}")


if __name__ == "__main__":
    main()
