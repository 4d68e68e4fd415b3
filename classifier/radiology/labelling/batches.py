"""Label many report texts in parallel on several cores."""

import json
import logging
import os
import threading
import time
from collections.abc import Sequence
from functools import lru_cache

from joblib import Parallel, cpu_count, delayed
from more_itertools import divide, flatten

from classifier.radiology.labelling.labeller import Labeller, Reading

logger = logging.getLogger(__name__)

# Below this number of characters, labelling in one process is faster than starting more processes.
FEWEST_CHARACTERS = 100_000
MOST_PROCESSES = 4
IDLE_SECONDS = 10


@lru_cache(maxsize=1)
def labeller_with(additions: str) -> Labeller:
    """Return a cached labeller with a site's own phrases, given as a JSON list of `Labeller`'s arguments."""
    return Labeller(*json.loads(additions))


def _read_here(additions: str, texts: Sequence[str]) -> list[Reading]:
    return list(map(labeller_with(additions).read, texts))


def _exit_with_parent() -> None:
    """Start a thread that ends this child process if its parent is killed.

    The child would otherwise wait for ever, with report texts in its memory.
    """
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def read_all(additions: str, texts: Sequence[str]) -> list[Reading]:
    """Label each text, and return the results in order. If parallel labelling fails, use this process."""
    if len(texts) >= MOST_PROCESSES and sum(map(len, texts)) >= FEWEST_CHARACTERS:
        processes = min(cpu_count(), MOST_PROCESSES)
        shares = (delayed(_read_here)(additions, list(share)) for share in divide(processes, texts))
        pool = Parallel(processes, idle_worker_timeout=IDLE_SECONDS, initializer=_exit_with_parent)
        try:
            return list(flatten(pool(shares)))
        # A child process was killed or could not start. Any other error is raised again by the fallback
        # below.
        except Exception as error:
            logger.warning("Reports could not be read on several cores (%s)", type(error).__name__)
    return _read_here(additions, texts)
