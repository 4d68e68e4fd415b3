"""A manage.py for `benchmarks.backlog_ceiling` that stubs out decoding and scoring, and times the lock."""

import functools
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from cxrweb.cli import main
from tests.support import launcher


@functools.cache
def _film() -> Any:
    from classifier.imaging.preprocessing import shrink
    from classifier.imaging.scoring_input import ScoringInput
    from tests.support import phantom

    return ScoringInput(shrink(phantom.chest()), released=True)


def patch_decoding(decoding: Any) -> None:
    """Treat each file's bytes as its pixels, so that decoding is instant and no two images are duplicates."""
    decoding.decode = lambda data, _: decoding.Radiograph(np.frombuffer(data, np.uint8)[None], (0, 255))


def patch_film(film: Any) -> None:
    film.ScoringInput.of = lambda radiograph, _: replace(
        _film(), fingerprint=f"{zlib.crc32(radiograph.pixels):016x}"
    )


def patch_network(scoring: Any) -> None:
    """Repeat one real result, so that the rows have their usual size."""
    score = scoring.Scorer.score
    result = functools.cache(lambda scorer: score(scorer, [_film()]))
    scoring.Scorer.score = lambda scorer, films: result(scorer) * len(films)


def patch_loop(scoring: Any) -> None:
    score_next = scoring.score_next

    def unless_paused(process: Any) -> bool:
        launcher.wait_while_exists("paused")
        return score_next(process)

    scoring.score_next = unless_paused


def patch_locks(locks: Any) -> None:
    """Record how long each transaction holds the case lock, in one file per kind of process."""
    case_lock = locks.case_lock
    part = "worker" if "_CXRWEB_WORKER_OPTIONS" in os.environ else sys.argv[1]

    @contextmanager
    def timed_lock() -> Iterator[None]:
        is_outermost = not locks.connection.in_atomic_block
        with case_lock():
            taken = time.perf_counter()
            yield
        if is_outermost:
            with Path(f"lock-{part}").open("a") as file:
                print(time.perf_counter() - taken, file=file)

    locks.case_lock = timed_lock


launcher.PATCHES |= {
    "classifier.imaging.decoding": patch_decoding,
    "classifier.imaging.scoring_input": patch_film,
    "classifier.network.scoring": patch_network,
    "classifier.services.shared.locks": patch_locks,
    "classifier.services.worker.scoring": patch_loop,
}

if __name__ == "__main__":
    main()
