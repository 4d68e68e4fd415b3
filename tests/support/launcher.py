"""manage.py for the tests that need many scored phantoms.

On a marked file the decoder aborts its process, as a native library might, or waits for the test.
Scoring and unpacking can be paused too. The gate holds nothing, so that phantoms make the whole journey.
"""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from classifier.imaging import decoding, sources
from classifier.network.scoring import Scorer
from classifier.network.small_networks import Gate
from cxrweb.cli import main

decode, score, check_archive = decoding.decode, Scorer.score, sources.check_archive


def decode_as_marked(data, limits):
    if data.endswith(b"abort the decoder"):
        os.abort()
    while data.endswith(b"wait while paused") and Path("paused").exists():
        time.sleep(0.05)
    return decode(data, limits)


def score_unless_paused(scorer, films):
    while Path("scoring paused").exists():
        time.sleep(0.05)
    return score(scorer, films)


def check_archive_unless_paused(file, limits):
    while Path("archives paused").exists():
        time.sleep(0.05)
    return check_archive(file, limits)


# A spawned pool process imports its parent's main module again, so this reaches it too.
decoding.decode = decode_as_marked
sources.check_archive = check_archive_unless_paused
Scorer.score = score_unless_paused
Gate.hold_reason = lambda *_: ""

if __name__ == "__main__":
    main()
