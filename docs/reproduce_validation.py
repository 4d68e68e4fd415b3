"""Works a validation's report out from its export, with nothing of CXRweb.

python reproduce_validation.py validation-1.csv
"""

import csv
import hashlib
import json
import sys
from collections import Counter, defaultdict
from itertools import combinations, product
from math import nan, sqrt
from pathlib import Path

from sklearn import metrics

Z = 1.959963984540054
Rows = dict[str, dict[str, str]]

export = Path(sys.argv[1]).read_bytes()
rows = list(csv.DictReader(export.decode("utf-8-sig").splitlines()))
raters: dict[str, dict[str, Rows]] = {"model": defaultdict(dict), "read": defaultdict(dict)}
for row in rows:
    if row["row"] in raters and row["called"] and row["superseded"] != "1" and row["standing"] != "excluded":
        raters[row["row"]][row["rater"]][row["case_id"]] = row
models, readers = raters.values()


def share(hits: list[tuple[str, bool]]) -> dict[str, float]:
    """Wilson's interval, on as many independent films as would give the variance between patients."""
    if not (films := len(hits)):
        return {"value": nan}
    value, counts, totals = (
        sum(hit for _, hit in hits) / films,
        Counter(patient for patient, _ in hits),
        Counter(),
    )
    for patient, hit in hits:
        totals[patient] += hit - value
    spread = sum(total**2 for total in totals.values()) / films**2
    if len(counts) < 2 or spread < 1e-15:
        effective = films**2 / sum(count**2 for count in counts.values())
    elif len(counts) == films:
        effective = films
    else:
        freedom = max(1, sum(n**2 for n in counts.values()) ** 2 / sum(n**4 for n in counts.values()) - 1)
        t = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
        effective = min(films, value * (1 - value) / spread * (1 - 1 / len(counts))) * (Z / t) ** 2
    pull = Z**2 / effective
    centre, half = value + pull / 2, Z * sqrt(value * (1 - value) / effective + pull / effective / 4)
    return {"value": value, "low": (centre - half) / (1 + pull), "high": (centre + half) / (1 + pull)}


def figures(own: Rows, cases: set[str]) -> dict:
    counted = [row for case, row in own.items() if case in cases and row["standing"] == "counted"]
    present, called = ([int(row[column]) for row in counted] for column in ("present", "called"))

    def right(column: str, side: str) -> dict[str, float]:
        return share(
            [(row["patient"], row["present"] == row["called"]) for row in counted if row[column] == side]
        )

    has_scores = len(set(present)) == 2 and counted[0]["score"]
    return {
        "confusion_matrix": metrics.confusion_matrix(present, called, labels=[0, 1]).tolist()
        if counted
        else [],
        "sensitivity": right("present", "1"),
        "specificity": right("present", "0"),
        "ppv": right("called", "1"),
        "npv": right("called", "0"),
        "kappa": {"value": metrics.cohen_kappa_score(present, called) if counted else nan},
        "auc": {
            "value": metrics.roc_auc_score(present, [float(row["score"]) for row in counted])
            if has_scores
            else nan
        },
    }


def difference(first: Rows, second: Rows) -> dict[str, float]:
    one, other = (figures(own, first.keys() & second.keys()) for own in (first, second))
    return {
        name: one[name]["value"] - other[name]["value"]
        for name in ("sensitivity", "specificity", "kappa", "auc")
    }


def agreement(first: Rows, second: Rows) -> float:
    both = [(row["called"], second[case]["called"]) for case, row in first.items() if case in second]
    return metrics.cohen_kappa_score(*zip(*both, strict=True)) if both else nan


everyone = models | readers
pairs = [*combinations(models, 2), *product(models, readers)]
report = {
    "export_checksum": hashlib.sha256(export).hexdigest(),
    "flow": Counter(row["standing"] for row in rows if row["row"] == "case"),
    "raters": {name: figures(own, set(own)) for name, own in everyone.items()},
    "differences": {f"{one} - {other}": difference(everyone[one], everyone[other]) for one, other in pairs},
    "agreement": {
        f"{one} - {other}": agreement(readers[one], readers[other])
        for one, other in combinations(sorted(readers), 2)
    },
}
json.dump(report, sys.stdout, indent=1)
