"""Read many texts on several cores."""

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

# Less text than this is read sooner than other processes can start.
FEWEST_CHARACTERS = 100_000
MOST_PROCESSES = 4
IDLE_SECONDS = 10


@lru_cache(maxsize=1)
def labeller_with(additions: str) -> Labeller:
    """Return the labeller for a site's additions, which are the JSON of `Labeller`'s two arguments."""
    return Labeller(*json.loads(additions))


def _read_here(additions: str, texts: Sequence[str]) -> list[Reading]:
    return list(map(labeller_with(additions).read, texts))


def _exit_with_parent() -> None:
    """End this child process if its parent is killed. It would otherwise wait for ever, holding texts."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def read_all(additions: str, texts: Sequence[str]) -> list[Reading]:
    """Return each text's reading, in order. If the other processes fail, this one reads the texts itself."""
    if len(texts) >= MOST_PROCESSES and sum(map(len, texts)) >= FEWEST_CHARACTERS:
        processes = min(cpu_count(), MOST_PROCESSES)
        shares = (delayed(_read_here)(additions, list(share)) for share in divide(processes, texts))
        pool = Parallel(processes, idle_worker_timeout=IDLE_SECONDS, initializer=_exit_with_parent)
        try:
            return list(flatten(pool(shares)))
        except Exception as error:  # A process was killed or could not start. Any other fault will recur.
            logger.warning("Reports could not be read on several cores (%s)", type(error).__name__)
    return _read_here(additions, texts)
