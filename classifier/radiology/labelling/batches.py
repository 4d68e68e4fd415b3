"""Read many texts on several cores."""

import json
from collections.abc import Sequence
from functools import lru_cache

from joblib import Parallel, cpu_count, delayed
from more_itertools import divide, flatten

from classifier.radiology.labelling.labeller import Labeller, Reading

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


def read_all(additions: str, texts: Sequence[str]) -> list[Reading]:
    if len(texts) < MOST_PROCESSES or sum(map(len, texts)) < FEWEST_CHARACTERS:
        return _read_here(additions, texts)
    processes = min(cpu_count(), MOST_PROCESSES)
    shares = (delayed(_read_here)(additions, list(share)) for share in divide(processes, texts))
    return list(flatten(Parallel(processes, idle_worker_timeout=IDLE_SECONDS)(shares)))
