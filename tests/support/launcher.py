"""A manage.py for tests that need to score many synthetic X-rays or to inject faults.

A marker at the end of a file makes the decoder abort its process, as a native library might, or wait for the
test. Scoring and unpacking can be paused too. The gate is disabled, so that synthetic images are scored
instead of held.
"""

import os
import sys
import time
from importlib.machinery import PathFinder
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from cxrweb.cli import main


def wait_while_exists(name):
    while Path(name).exists():
        time.sleep(0.05)


def patch_decoding(decoding):
    decode = decoding.decode

    def decode_as_marked(data, limits):
        if data.endswith(b"abort the decoder"):
            os.abort()
        if data.endswith(b"wait while paused"):
            wait_while_exists("paused")
        return decode(data, limits)

    decoding.decode = decode_as_marked


def patch_sources(sources):
    check_archive = sources.check_archive

    def check_archive_unless_paused(file, limits):
        wait_while_exists("archives paused")
        return check_archive(file, limits)

    sources.check_archive = check_archive_unless_paused


def patch_scoring(scoring):
    score = scoring.Scorer.score

    def score_unless_paused(scorer, films):
        wait_while_exists("scoring paused")
        return score(scorer, films)

    scoring.Scorer.score = score_unless_paused


def patch_gate(small_networks):
    small_networks.Gate.hold_reason = lambda *_: ""


PATCHES = {
    "classifier.imaging.decoding": patch_decoding,
    "classifier.imaging.sources": patch_sources,
    "classifier.network.scoring": patch_scoring,
    "classifier.network.small_networks": patch_gate,
}


class PatchOnImport:
    """Patches each module when the site imports it. Most processes never need these slow imports."""

    def find_spec(self, name, path, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path, target)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


# A spawned pool process imports its parent's main module again, so the patches apply there too.
sys.meta_path.insert(0, PatchOnImport())

if __name__ == "__main__":
    main()
