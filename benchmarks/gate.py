"""Cross-validates the gate within `train`, because lateral views and CT slices are rare and `val` has none.

python -m benchmarks.gate --data corpus/manifest.csv [--steps N]
"""

import argparse
import csv
import re
from collections import defaultdict
from pathlib import Path

from sklearn.model_selection import StratifiedGroupKFold

from classifier.imaging.limits import Limits
from classifier.network.small_networks import Gate
from classifier.training.corpus import Corpus
from classifier.training.examples import in_split
from classifier.training.gate import STEPS, fit_gate, threshold

FOLDS = 3


def case_reports(table: Path) -> dict[str, str]:
    """Return a case identifier for each file, so that the slices of one case stay in the same fold.

    The table has no patient ids, but the published file names of one case start with the same text.
    """
    rows = csv.DictReader(table.read_text(encoding="utf-8").splitlines())
    return {row["file"]: re.sub(r"(?<=^\d{5})_.*|-g\d.*", "", row["original"]) for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=STEPS, help="training steps per fold")
    options = parser.parse_args()
    corpus = Corpus.read(options.data, Limits())
    chests, val = corpus.chests("train"), corpus.chests("val")
    unsuitable = in_split(corpus.unsuitable, "train")
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    reports = case_reports(options.data.with_name("unsuitable.csv"))
    kinds, groups = [each.label for each in unsuitable], [reports[each.name] for each in unsuitable]
    held = defaultdict(list)
    for seed, (known, unseen) in enumerate(folds.split(unsuitable, kinds, groups)):
        weights = fit_gate(chests, [unsuitable[at] for at in known], seed, options.steps)
        gate = Gate(weights, threshold(weights, val))
        for at in unseen:
            held[unsuitable[at].label].append(bool(gate.hold_reason(unsuitable[at].picture)))
        held["chests of val, in each fold"] += [bool(gate.hold_reason(each.picture)) for each in val]
    for kind, outcomes in held.items():
        print(f"{kind}: {sum(outcomes)} of {len(outcomes)} held")


if __name__ == "__main__":
    main()
