"""Works the dashboard's figures out from an export, with nothing of CXRweb: python reproduce.py export.csv"""

import csv
import json
import sys
from pathlib import Path

from sklearn import metrics

LABELS = ["normal", "pneumonia", "covid19"]

with Path(sys.argv[1]).open(encoding="utf-8-sig", newline="") as export:
    everything = list(csv.DictReader(export))
rows = [row for row in everything if row["standing"] == "counted"]
confirmed = [row["confirmed_label"] for row in rows]
predicted = [row["predicted_label"] for row in rows]
pairs = [(row["first_blind_answer"], row["second_blind_answer"]) for row in everything]
pairs = [pair for pair in pairs if set(pair) <= set(LABELS)]


def auc(label: str) -> float:
    return metrics.roc_auc_score(
        [each == label for each in confirmed], [float(row[f"p_{label}"]) for row in rows]
    )


figures = {
    "n": len(rows),
    "patients": len({row["patient"] for row in rows}),
    "confusion_matrix": metrics.confusion_matrix(confirmed, predicted, labels=LABELS).tolist(),
    "accuracy": metrics.accuracy_score(confirmed, predicted),
    "kappa": metrics.cohen_kappa_score(confirmed, predicted),
    "blind_share": sum(row["blind_label"] == row["confirmed_label"] for row in rows) / len(rows),
    "reader_kappa": metrics.cohen_kappa_score(*zip(*pairs, strict=True)) if pairs else None,
    "f1": metrics.f1_score(confirmed, predicted, labels=LABELS, average=None).tolist(),
    "auc": [auc(label) for label in LABELS],
}
json.dump(figures, sys.stdout, indent=1)
