"""Recomputes the dashboard's figures from an export, without CXRweb.

Usage: python reproduce.py export.csv
"""

import csv
import json
import math
import sys
from pathlib import Path

from sklearn import metrics

CLASSES = ["normal", "pneumonia", "covid19"]
POSITIVE_CLASSES = {"pneumonia": ["pneumonia", "covid19"], "covid19": ["covid19"]}
Rows = list[dict[str, str]]

with Path(sys.argv[1]).open(encoding="utf-8-sig", newline="") as export:
    everything = list(csv.DictReader(export))
counted = [row for row in everything if row["standing"] == "counted"]
if not counted:
    sys.exit("This export has no counted cases, so there is nothing to compute.")
reference, target = counted[0]["reference"], counted[0]["target"]
# For a finding, 0 is absent and 1 is present. Otherwise these are the indices of the classes.
labels = [0, 1, 2] if target == "classes" else [0, 1]


def place(answer: str, target: str = target) -> int | None:
    """Return an answer's index among the labels, or None if it is not one of them."""
    if target == "classes":
        return CLASSES.index(answer) if answer in CLASSES else None
    if answer in ("", "unreadable", "uncertain"):
        return None
    return int(answer in ("positive", "present", *POSITIVE_CLASSES.get(target, [])))


def truth(rows: Rows) -> list[int | None]:
    return [place(row["answer"]) for row in rows]


def calls(rows: Rows) -> list[int | None]:
    """Return the model's label for each row.

    A held image has no result, so it counts as a false negative, or as a false positive if its reference is
    negative.
    """
    return [
        place(row["predicted_label"]) if row["standing"] == "counted" else int(not place(row["answer"]))
        for row in rows
    ]


def overall(rows: Rows) -> dict[str, float]:
    pair = truth(rows), calls(rows)
    return {
        "n": len(rows),
        "accuracy": metrics.accuracy_score(*pair),
        "kappa": metrics.cohen_kappa_score(*pair),
    }


def by_class(rows: Rows) -> dict[str, list[float]]:
    pair = truth(rows), calls(rows)
    ppv, sensitivity, f1, _ = metrics.precision_recall_fscore_support(
        *pair, labels=labels, zero_division=math.nan
    )
    specificity = [
        metrics.recall_score(*([each != label for each in side] for side in pair), zero_division=math.nan)
        for label in labels
    ]
    return {"ppv": list(ppv), "sensitivity": list(sensitivity), "specificity": specificity, "f1": list(f1)}


def detection(rows: Rows) -> dict[str, float]:
    """Return the sensitivity and specificity for the target, or for COVID-19 if the target is "classes".

    Images that are labelled "other finding" count as negatives.
    """
    finding = "covid19" if target == "classes" else target
    pair = [[place(row[column], finding) for row in rows] for column in ("answer", "predicted_label")]
    sides = {"sensitivity": 1, "specificity": 0}
    return {
        name: metrics.recall_score(*pair, pos_label=side, zero_division=math.nan)
        for name, side in sides.items()
    }


def auc(label: int) -> float:
    column = f"p_{CLASSES[label]}" if target == "classes" else "score"
    rows = counted + others  # Images that are labelled "other finding" count as normal.
    return metrics.roc_auc_score(
        [(each or 0) == label for each in truth(rows)], [float(row[column]) for row in rows]
    )


def groups(column: str) -> dict[str, dict]:
    def members(rows: Rows, name: str) -> Rows:
        return [row for row in rows if row[column] == name]

    return {
        name: overall(members(counted, name)) | detection(members(counted + others, name))
        for name in {row[column] for row in counted}
    }


def with_standing(*standings: str) -> Rows:
    return [row for row in everything if row["standing"] in standings]


others = with_standing("other_finding")
held = [row for row in with_standing("held") if place(row["answer"]) is not None]
indeterminate = [
    row
    for row in with_standing("held", "failed", "not_scored", "unreadable")
    if place(row["answer"]) is not None or row["answer"] == "unreadable"
]
# When the reference is PCR, reader agreement is measured on the three classes.
pairs = [
    [
        place(row[f"{which}_blind_answer"], "classes" if reference == "pcr" else target)
        for which in ("first", "second")
    ]
    for row in everything
]
pairs = [pair for pair in pairs if None not in pair and reference != "report"]
blind = [row["blind_label"] == row["answer"] for row in counted]
right = metrics.accuracy_score(truth(counted), calls(counted), normalize=False)
figures = {
    **overall(counted),
    **by_class(counted),
    "patients": len({row["patient"] for row in counted}),
    "confusion_matrix": metrics.confusion_matrix(truth(counted), calls(counted), labels=labels).tolist(),
    "other_finding": [sum(row["predicted_label"] == each for row in others) for each in CLASSES],
    "auc": [auc(label) for label in (labels if len(labels) > 2 else [1])],
    "held_as_wrong": overall(counted + held),
    "accuracy_with_indeterminate_as_wrong": right / len(counted + indeterminate),
    "blind_share": None if reference in ("pcr", "report") else sum(blind) / len(blind),
    "reader_kappa": metrics.cohen_kappa_score(*zip(*pairs, strict=True)) if pairs else None,
    "subgroups": {
        column: groups(column) for column in ("sex", "age_band", "view", "site", "device", "month")
    },
}
json.dump(figures, sys.stdout, indent=1)
