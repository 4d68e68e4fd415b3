"""manage.py for the tests that need many scored phantoms.

The decoder aborts its process on a marked file, as a native library might. The gate holds nothing, so that
phantoms make the whole journey.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from classifier.imaging import decoding
from classifier.network.scouts import Gate
from cxrweb.cli import main

MARK = b"abort the decoder"
decode = decoding.decode


def decode_or_abort(data, limits):
    if data.endswith(MARK):
        os.abort()
    return decode(data, limits)


# A spawned pool process imports its parent's main module again, so this reaches it too.
decoding.decode = decode_or_abort
Gate.objection = lambda *_: ""

if __name__ == "__main__":
    main()
