"""Reads and decodes claimed cases, and stores their small pictures."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

from django.conf import settings

from classifier.imaging import rendering
from classifier.imaging.decoding import decode
from classifier.imaging.film import Film
from classifier.imaging.fingerprint import pixel_hash
from classifier.imaging.radiograph import OutOfMemory, Unreadable
from classifier.models import Case, Status
from classifier.services.cases import headers
from classifier.services.shared import files, jobs
from classifier.services.worker import derived_files, outcomes
from classifier.services.worker.outcomes import Decoded

logger = logging.getLogger(__name__)

# This bounds a process's memory, since each thread may hold a very large image.
MOST_THREADS = 8


def decode_all(cases: Sequence[Case], threads: int) -> list[Decoded]:
    """Return the cases that could be decoded. Each of the others is refused, failed or put back to wait.

    The codecs and hashes release the GIL, so originals are read in threads, which never use the database.
    """
    is_parallel = threads > 1 and len(cases) > 1

    def reader_of(case: Case) -> Callable[[], Decoded]:
        if case.original_removed and case.has_picture:
            return lambda: _kept(case, derived_files.film_of(case, case.released), {})
        read = partial(_from_original, case)
        result = _pool(threads).submit(read).result if is_parallel else read
        return lambda: replace(result(), headers=None if case.identified else headers.read_again(case))

    readers = {case: reader_of(case) for case in cases}
    return [decoded for case, read in readers.items() if (decoded := _attempt(case, read))]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Keep the threads, since each new one would open its own connection to a bucket."""
    return ThreadPoolExecutor(min(threads, MOST_THREADS))


def elapsed_ms(since: float) -> int:
    return round(1000 * (time.perf_counter() - since))


def _from_original(case: Case) -> Decoded:
    started = time.perf_counter()
    radiograph = decode(files.read_original(case), settings.LIMITS)
    film = Film.of(radiograph, case.released)
    measures = {
        "height": radiograph.pixels.shape[0],
        "width": radiograph.pixels.shape[1],
        "pixel_hash": pixel_hash(radiograph.pixels),
        "fingerprint": film.fingerprint,
    }
    return replace(_kept(case, film, measures), decode_ms=elapsed_ms(started))


def _kept(case: Case, film: Film, measures: dict[str, Any]) -> Decoded:
    files.write(case.small_key, rendering.to_png(film.small))
    return Decoded(case, film, measures | {"frame": film.frame})


def _attempt(case: Case, read: Callable[[], Decoded]) -> Decoded | None:
    try:
        return read()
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
