"""The comparison of four commercial models, against their published figures and a paired bootstrap."""

import csv
import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import scored_cases
from tests.support.scored_cases import STUDY_COLUMNS

RESAMPLES = 1000
FIGURES = ("auc", "sensitivity", "specificity", "matched_specificity")


def figures_of(positives, negatives):
    """Return the figures from their definitions, with none of the product's code."""
    positives, negatives = np.sort(positives), np.sort(negatives)
    lower, not_higher = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    auc = (lower + not_higher).mean() / 2 / len(negatives)
    threshold = positives[len(positives) // 10]
    return auc, (positives >= 50).mean(), (negatives < 50).mean(), (negatives < threshold).mean()


def bootstrap(path):
    """Return each model's figures, and the same for resamples in which every threshold is found again."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    truth = np.array([row["xpert_positive"] == "1" for row in rows])
    scores = np.array([[float(row[column]) for row in rows] for column in STUDY_COLUMNS.values()])

    def measured(drawn):
        return [figures_of(each[truth[drawn]], each[~truth[drawn]]) for each in scores[:, drawn]]

    whole, random = np.array(measured(np.arange(len(rows)))), np.random.default_rng(2022)
    assert whole[:, 0] == pytest.approx([roc_auc_score(truth, each) for each in scores])
    resampled = np.array([measured(random.integers(len(rows), size=len(rows))) for _ in range(RESAMPLES)])
    return whole, resampled


def assert_agrees(estimate, value, resampled, figure):
    """Each limit may be off by a share of the interval's width, which is larger where scores are tied."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    tolerance = (high - low) * (0.2 if figure == "matched_specificity" else 0.07)
    assert estimate["value"] == pytest.approx(value, abs=1e-9), figure
    assert (estimate["low"], estimate["high"]) == pytest.approx((low, high), abs=tolerance), figure


@pytest.mark.slow
def test_four_models_agree_with_their_published_figures_and_a_paired_bootstrap(reviewer, shared):
    folder, names = shared / "vendors", list(STUDY_COLUMNS)
    scored_cases.load_study(folder / "qin_2022.csv")
    whole, resampled = bootstrap(folder / "qin_2022.csv")

    found = reviewer.json("models/compare/", version=names, target="tuberculosis")

    assert (found["n"], len(found["pairs"])) == (12_890, 6)
    for at, model in enumerate(found["models"]):
        model["matched_specificity"] = model["matched"]["specificity"]
        row = re.findall(rf"\| {names[at]} \|(.*)", (folder / "README.md").read_text())[0]
        *auc, specificity = map(float, re.findall(r"[\d.]+", row))
        assert [model["auc"][part] for part in ("value", "low", "high")] == pytest.approx(auc, abs=0.001)
        assert round(100 * model["matched_specificity"]["value"], 1) == specificity
        for column, figure in enumerate(FIGURES):
            assert_agrees(model[figure], whole[at, column], resampled[:, at, column], figure)
    for pair in found["pairs"]:
        first, second = names.index(pair["first"]), names.index(pair["second"])
        gains, resampled_gains = whole[first] - whole[second], resampled[:, first] - resampled[:, second]
        for column, figure in enumerate(FIGURES):
            assert_agrees(pair[figure], gains[column], resampled_gains[:, column], figure)
    assert found["conclusion"] == (
        "On these 12,890 images, qXR 3 has a higher AUC than qXR 2 and CAD4TB 6, "
        "but is not clearly different from CAD4TB 7."
    )
