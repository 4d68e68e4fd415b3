"""Helpers for benchmarks of a running site. Run benchmarks from the project's root, on an idle machine."""

import argparse
import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import psutil
from platformdirs import user_cache_path

from classifier.imaging.radiograph import Grey
from classifier.network.imagenet import ensure_imagenet
from tests.support import phantom, servers
from tests.support.running import Site

MB = 1e6


def arguments(description: str | None, stacks: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--films", type=Path, required=True, help="a folder of chest PNGs, such as the samples"
    )
    if stacks:
        parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    return parser


def imagenet() -> Path:
    return ensure_imagenet(user_cache_path("cxrweb-tests"))


@contextmanager
def fresh_site(stack: str = "embedded", **variables: Any) -> Iterator[Any]:
    with ExitStack() as parts:
        if stack == "postgresql":
            variables["DATABASE_URL"] = parts.enter_context(closing(servers.Postgres())).new_database()
            variables["REDIS_URL"] = parts.enter_context(closing(servers.Redis())).url
        site = Site(Path(parts.enter_context(tempfile.TemporaryDirectory())), imagenet(), **variables)
        parts.callback(site.kill)
        yield site


def serve_warm(site: Any, engine: str = "int8") -> None:
    if engine == "int8":
        site.serve()
    else:
        site.serve("--no-worker").start_worker("--engine", engine)
    servers.until(lambda: site.log.count("Model loaded") == 2)


def pictures(folder: Path, side: int) -> list[Grey]:
    films: list[Any] = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.glob("*.png"))]
    return [cv2.resize(film, (side, side), interpolation=cv2.INTER_CUBIC) for film in films]


def distinct(films: list[Grey]) -> Iterator[bytes]:
    """Yield these images endlessly as PNG files, changing a few pixels so that no two are duplicates."""
    for number, film in enumerate(itertools.cycle(films)):
        yield cv2.imencode(".png", phantom.marked(film, number))[1].tobytes()


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def wait_for_outcomes(site: Any, count: int) -> None:
    """Wait until `count` cases have finished. Read the log, because polling would slow the site."""
    servers.until(lambda: site.log.count("Case finished") >= count, 3600, 0.1)


def memory(site: Any) -> dict[str, float]:
    """Return the resident memory of the web server and the worker, in megabytes.

    The worker's figure is the sum over its processes, so shared libraries are counted once per process.
    """
    worker = site.child("worker")
    families = {"web": [site.child("web")], "worker": [worker, *worker.children(recursive=True)]}
    return {name: sum(each.memory_info().rss for each in family) / MB for name, family in families.items()}


@contextmanager
def peak_memory(site: Any) -> Iterator[dict[str, float]]:
    peaks, done = memory(site), threading.Event()

    def watch() -> None:
        while not done.wait(0.25):
            with suppress(psutil.Error):
                peaks.update({name: max(peaks[name], size) for name, size in memory(site).items()})

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
