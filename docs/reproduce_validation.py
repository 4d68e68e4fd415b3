"""Recomputes a validation's report from its export, without CXRweb.

python reproduce_validation.py validation-1.csv
"""

import csv
import hashlib
import io
import json
import sys
from collections import Counter, defaultdict
from itertools import combinations, product
from math import ceil, nan, sqrt
from pathlib import Path

from sklearn import metrics

Z = 1.959963984540054
Rows = dict[str, dict[str, str]]

export = Path(sys.argv[1]).read_bytes()
rows = list(csv.DictReader(io.StringIO(export.decode("utf-8-sig"), newline="")))


def share(hits: list[tuple[str, bool]]) -> dict[str, float]:
    """Return a proportion and its Wilson interval, adjusted for patients who have several images."""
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


def answered(own: Rows) -> Rows:
    return {case: row for case, row in own.items() if row["called"]}


def indeterminate_as_wrong(own: Rows) -> dict[str, dict[str, float]]:
    given = [
        row
        for row in own.values()
        if row["standing"] not in ("no_reference", "uncertain") and row["answer"] != "trained_on"
    ]
    sides = {"accuracy": ("0", "1", ""), "sensitivity": ("1",), "specificity": ("0",)}
    return {
        name: share(
            [
                (row["patient"], row["called"] == row["present"] != "")
                for row in given
                if row["present"] in side
            ]
        )
        for name, side in sides.items()
    }


def specificity_at_90(counted: list[dict[str, str]]) -> dict[str, float]:
    """Return the specificity at the highest threshold that gives at least 90% sensitivity."""
    positives = sorted((float(row["score"]) for row in counted if row["present"] == "1"), reverse=True)
    threshold = positives[ceil(len(positives) * 9 / 10) - 1]
    return share(
        [(row["patient"], float(row["score"]) < threshold) for row in counted if row["present"] == "0"]
    )


def figures(own: Rows, cases: set[str]) -> dict:
    counted = [row for case, row in answered(own).items() if case in cases and row["standing"] == "counted"]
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
        "specificity_at_90": specificity_at_90(counted) if has_scores else {"value": nan},
        "auc": {
            "value": metrics.roc_auc_score(present, [float(row["score"]) for row in counted])
            if has_scores
            else nan
        },
    }


def difference(first: Rows, second: Rows) -> dict[str, float]:
    one, other = (figures(own, answered(first).keys() & answered(second).keys()) for own in (first, second))
    return {
        name: one[name]["value"] - other[name]["value"]
        for name in ("sensitivity", "specificity", "kappa", "auc")
    }


def agreement(first: Rows, second: Rows) -> float:
    both = [
        (first[case]["called"], second[case]["called"]) for case in answered(first).keys() & answered(second)
    ]
    return metrics.cohen_kappa_score(*zip(*both, strict=True)) if both else nan


def analyse(target: str) -> dict:
    of_finding = [row for row in rows if row["target"] == target]
    raters: dict[str, dict[str, Rows]] = {"model": defaultdict(dict), "read": defaultdict(dict)}
    for row in of_finding:
        if row["row"] in raters and row["superseded"] != "1" and row["standing"] != "excluded":
            raters[row["row"]][row["rater"]][row["case_id"]] = row
    models, readers = raters.values()
    everyone, pairs = models | readers, [*combinations(models, 2), *product(models, readers)]
    return {
        "flow": Counter(row["standing"] for row in of_finding if row["row"] == "case"),
        "raters": {
            name: figures(own, set(own)) | {"indeterminate_as_wrong": indeterminate_as_wrong(own)}
            for name, own in everyone.items()
        },
        "differences": {
            f"{one} - {other}": difference(everyone[one], everyone[other]) for one, other in pairs
        },
        "agreement": {
            f"{one} - {other}": agreement(readers[one], readers[other])
            for one, other in combinations(sorted(readers), 2)
        },
    }


report = {
    "export_checksum": hashlib.sha256(export).hexdigest(),
    "findings": {target: analyse(target) for target in dict.fromkeys(row["target"] for row in rows)},
}
json.dump(report, sys.stdout, indent=1)
