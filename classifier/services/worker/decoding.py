"""Reads and decodes the cases that a worker has claimed, and stores their downscaled images."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from django.conf import settings

from classifier.imaging import rendering
from classifier.imaging.decoding import decode
from classifier.imaging.fingerprint import pixel_hash
from classifier.imaging.radiograph import OutOfMemory, Unreadable
from classifier.imaging.scoring_input import ScoringInput
from classifier.models import Case, Status
from classifier.services.cases import headers
from classifier.services.shared import files, jobs
from classifier.services.worker import derived_files, outcomes
from classifier.services.worker.outcomes import Decoded, Outcome

logger = logging.getLogger(__name__)

# This bounds a process's memory, since each thread may hold a very large image.
MOST_THREADS = 8

Result = TypeVar("Result")


def decode_all(cases: Sequence[Case], threads: int) -> list[Decoded]:
    """Decode the cases, and return those that could be decoded. The others are refused, failed or requeued.

    Originals are read in threads, because the codecs and hashes release the GIL. The threads never use the
    database.
    """

    def reader_of(case: Case) -> Callable[[], Decoded]:
        if case.original_removed and case.has_picture:
            return lambda: _decoded(case, derived_files.film_of(case, case.released), {})
        read = _started(partial(_from_original, case), threads if len(cases) > 1 else 1)
        return lambda: replace(read(), headers=None if case.identified else headers.read_again(case))

    readers = {case: reader_of(case) for case in cases}
    return [decoded for case, read in readers.items() if (decoded := _attempt(case, read))]


def with_pictures_stored(scored: Sequence[Outcome]) -> list[Outcome]:
    """Store the downscaled images, and return the outcomes whose image was stored.

    The files are written in parallel, because each write waits for a flush to disk.
    """

    def write(outcome: Outcome) -> Outcome:
        files.write(outcome.decoded.case.small_key, outcome.decoded.png)
        return outcome

    threads = MOST_THREADS if len(scored) > 1 else 1
    writers = {each: _started(partial(write, each), threads) for each in scored}
    return [each for each, written in writers.items() if _attempt(each.decoded.case, written)]


def _started(work: Callable[[], Result], threads: int) -> Callable[[], Result]:
    """Return a function that returns the work's result.

    With several threads, the work starts at once in a pool. With one, it runs when the function is called.
    """
    return _pool(min(threads, MOST_THREADS)).submit(work).result if threads > 1 else work


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def elapsed_ms(since: float) -> int:
    return round(1000 * (time.perf_counter() - since))


def _from_original(case: Case) -> Decoded:
    started = time.perf_counter()
    radiograph = decode(files.read_original(case), settings.LIMITS)
    film = ScoringInput.of(radiograph, case.released)
    measures = {
        "height": radiograph.pixels.shape[0],
        "width": radiograph.pixels.shape[1],
        "pixel_hash": pixel_hash(radiograph.pixels),
        "fingerprint": film.fingerprint,
    }
    return replace(_decoded(case, film, measures), decode_ms=elapsed_ms(started))


def _decoded(case: Case, film: ScoringInput, measures: dict[str, Any]) -> Decoded:
    return Decoded(case, film, rendering.to_png(film.small), measures | {"frame": film.frame})


def _attempt(case: Case, step: Callable[[], Result]) -> Result | None:
    try:
        return step()
    except Unreadable as error:
        outcomes.stop(case, Status.FAILED if isinstance(error, OutOfMemory) else Status.REFUSED, str(error))
    except FileNotFoundError:
        outcomes.stop(case, Status.FAILED, files.LOST)
    except OSError:
        logger.exception("Storage failed; the case will wait", extra={"case": case.uuid})
        jobs.put_back(jobs.while_claimed(case), settings.SWEEP_INTERVAL)
    except Exception:
        outcomes.fail(case)
    return None
