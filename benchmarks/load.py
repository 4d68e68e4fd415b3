"""Runs fifty clients that upload, poll and label images on a local site for two minutes."""

import argparse
import time

from benchmarks import common
from tests.support.crowd import crowd

CLIENTS = 50
SECONDS = 120


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for stack in ("embedded", "postgresql"):
        with common.fresh_site(stack) as site:
            common.serve_warm(site)
            end = time.monotonic() + SECONDS
            with common.peak_memory(site) as peaks:
                statuses = crowd(site, CLIENTS, lambda _, end=end: time.monotonic() < end)
            errors = site.log.count('"level": "ERROR"')
            print(
                f"{stack}: replies {dict(statuses)}, errors logged {errors}, web peak {peaks['web']:.0f} MB"
            )


if __name__ == "__main__":
    main()
