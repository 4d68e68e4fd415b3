"""Times the comparison of four models on the 12,890 cases of Qin et al. (2022). The target is 3 seconds."""

import argparse
import statistics
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from benchmarks import common
from benchmarks.scale import signed_in

TARGET_SECONDS = 3
ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the study's scores, qin_2022.csv")
    parser.add_argument("--cases", type=int, help="load only this many")
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    options = parser.parse_args()
    with common.fresh_site(options.stack, PYTHONPATH=str(common.servers.ROOT)) as site:
        site.add_person("ada", "reviewer")
        path = str(options.data.resolve())
        site.query(
            f"from tests.support.scored_cases import load_study\nload_study({path!r}, {options.cases})"
        )
        site.serve("--no-worker")
        names = ["CAD4TB 6", "CAD4TB 7", "qXR 2", "qXR 3"]
        query = urlencode({"version": names, "target": "tuberculosis"}, doseq=True)
        page = partial(signed_in(site, "ada"), f"/models/compare/?{query}")
        first, *later = (common.timed(page) for _ in range(1 + ROUNDS))
        found = site.api().json("models/compare/", version=names, target="tuberculosis")
    print(found["conclusion"])
    print(f"First request after the server starts: {first:.2f} s")
    print(f"Median of the next {ROUNDS}: {statistics.median(later):.2f} s (target: {TARGET_SECONDS} s)")


if __name__ == "__main__":
    main()
