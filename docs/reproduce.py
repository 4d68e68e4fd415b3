"""Works the dashboard's figures out from an export, with nothing of CXRweb: python reproduce.py export.csv"""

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
    sys.exit("No case of this export is counted.")
reference, target = counted[0]["reference"], counted[0]["target"]
# With a target of two sides, 0 is the negative one. Otherwise these are the places of the classes.
labels = [0, 1] if target in POSITIVE_CLASSES else [0, 1, 2]


def place(label: str) -> int:
    if label in ("positive", "negative"):
        return int(label == "positive")
    return int(label in POSITIVE_CLASSES[target]) if target in POSITIVE_CLASSES else CLASSES.index(label)


def truth(rows: Rows) -> list[int]:
    return [place(row[reference]) for row in rows]


def calls(rows: Rows) -> list[int]:
    """A held film is entered as a miss or, if it is negative, as a false alarm."""
    return [
        place(row["predicted_label"]) if row["standing"] == "counted" else int(not place(row[reference]))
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


def auc(label: int) -> float:
    classes = POSITIVE_CLASSES.get(target, [CLASSES[label]])
    scores = [sum(float(row[f"p_{each}"]) for each in classes) for row in counted]
    return metrics.roc_auc_score([each == label for each in truth(counted)], scores)


def groups(column: str) -> dict[str, dict]:
    members = {
        name: [row for row in counted if row[column] == name] for name in {row[column] for row in counted}
    }
    return {name: overall(rows) | by_class(rows) for name, rows in members.items()}


held = [
    row
    for row in everything
    if row["standing"] == "held" and row[reference] in (*CLASSES, "positive", "negative")
]
pairs = [(row["first_blind_answer"], row["second_blind_answer"]) for row in everything]
# Against PCR the readers are compared on the three classes.
answer = CLASSES.index if reference == "pcr" else place
pairs = [tuple(map(answer, pair)) for pair in pairs if set(pair) <= set(CLASSES)]
blind = [row["blind_label"] == row[reference] for row in counted]
figures = {
    **overall(counted),
    **by_class(counted),
    "patients": len({row["patient"] for row in counted}),
    "confusion_matrix": metrics.confusion_matrix(truth(counted), calls(counted), labels=labels).tolist(),
    "auc": [auc(label) for label in (labels if len(labels) > 2 else [1])],
    "held_as_wrong": overall(counted + held),
    "blind_share": None if reference == "pcr" else sum(blind) / len(blind),
    "reader_kappa": metrics.cohen_kappa_score(*zip(*pairs, strict=True)) if pairs else None,
    "subgroups": {
        column: groups(column) for column in ("sex", "age_band", "view", "site", "device", "month")
    },
}
json.dump(figures, sys.stdout, indent=1)
