import numpy as np
import pytest

from classifier.training.evaluation import Outcome, calls
from classifier.training.examples import Example
from classifier.training.realistic_mix import mix_figures, mix_weights

CLEAR, ALARM = Outcome("normal", (0.98, 0.01, 0.01)), Outcome("pneumonia", (0.4, 0.59, 0.01), uncertain=True)


def scored(*groups):
    """Return scored examples from groups given as (source, label, number of images, outcome)."""
    listed = [(source, label, outcome) for source, label, n, outcome in groups for _ in range(n)]
    return [
        (Example("", label, None, "test", str(number), source), outcome)
        for number, (source, label, outcome) in enumerate(listed)
    ]


HOSPITAL = [
    ("a", "normal", 100, CLEAR),
    ("a", "other_finding", 20, CLEAR),
    ("a", "other_finding", 20, ALARM),
    ("a", "pneumonia", 30, ALARM),
]


def test_only_a_verified_source_with_all_three_groups_makes_the_mix():
    mined = [("mined", *group[1:]) for group in HOSPITAL]
    others = [
        ("a", "tuberculosis", 5, CLEAR),
        ("b", "normal", 50, CLEAR),
        ("c", "covid19", 50, ALARM),
        *mined,
    ]
    examples = [example for example, _ in scored(*HOSPITAL, *others)]

    weights = mix_weights(examples, ["mined"])

    assert np.add.reduceat(weights, [0, 100, 140, 170]) == pytest.approx(
        170 * np.array([0.33, 0.44, 0.23, 0])
    )
    assert mix_figures(scored(*others), ["mined"]) is None


def test_the_figures_are_those_of_the_mix():
    figures = mix_figures(scored(*HOSPITAL), [])

    assert figures["accuracy"]["value"] == pytest.approx(0.78)
    assert figures["positive_predictive_value"]["value"] == pytest.approx(0.23 / 0.45)
    assert figures["uncertain"]["value"] == pytest.approx(0.45)
    assert [figures["auc_against"][label]["value"] for label in ("other_finding", "normal")] == [0.75, 1]
    assert [(each["probability"], each["present"]["value"]) for each in figures["calibration"]] == [
        pytest.approx((0.02, 0)),
        pytest.approx((0.6, 0.23 / 0.45)),
    ]


def test_a_held_image_is_called_wrongly_and_a_small_group_is_not_listed():
    held = [("a", label, 10, Outcome()) for label in ("other_finding", "pneumonia")]

    rows = calls(scored(*HOSPITAL, *held, ("b", "normal", 29, CLEAR)))

    assert {row["label"]: row["pneumonia"]["value"] for row in rows} == {
        "normal": 0,
        "other_finding": 0.6,
        "pneumonia": 0.75,
    }
