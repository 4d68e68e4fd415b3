import numpy as np
import pytest

from classifier.labels import LABELS
from classifier.training.evaluation import HELD, Outcome, report
from classifier.training.examples import Example
from classifier.training.measuring import border_control


def scored(label, called, source="a", uncertain=False):
    probabilities = tuple(0.8 if each == called else 0.1 for each in LABELS)
    outcome = Outcome() if called == HELD else Outcome(called, probabilities, uncertain)
    return Example("film", label, None, patient=label + called, source=source), outcome


@pytest.mark.parametrize("label", LABELS)
def test_a_held_film_is_wrong_whatever_its_class(label):
    figures = report([scored(label, HELD)])
    assert figures["held"] == figures["n"] == 1
    assert figures["accuracy"]["value"] == figures["sure_accuracy"]["value"] == 0
    assert figures["calibration_error"] is None


def test_each_figure_counts_the_right_films():
    figures = report(
        [
            scored("normal", "normal"),
            scored("normal", "covid19", uncertain=True),
            scored("normal", HELD),
            scored("pneumonia", "pneumonia"),
            scored("covid19", "pneumonia", source="b"),
            scored("covid19", HELD, source="b"),
        ]
    )
    names = ("accuracy", "normals_called_covid19", "covid19_called_abnormal", "uncertain", "sure_accuracy")
    assert [figures[name]["value"] for name in names] == pytest.approx([2 / 6, 1 / 3, 1 / 2, 1 / 6, 2 / 5])
    assert (figures["scored_only"]["accuracy"]["value"], figures["held_as_wrong"]["n"]) == (0.5, 6)
    assert figures["calibration_error"] == pytest.approx(0.3)
    assert {name: each["accuracy"]["value"] for name, each in figures["by_source"].items()} == {
        "a": 0.5,
        "b": 0,
    }


@pytest.mark.parametrize(("region", "accuracy"), [(np.s_[:8], 1), (np.s_[24:-24, 24:-24], 1 / 3)])
def test_the_border_control_sees_the_border_and_nothing_else(region, accuracy):
    def example(label):
        picture = np.zeros((224, 224), np.uint8)
        picture[region] = 100 * LABELS.index(label)
        return Example("film", label, picture)

    examples = [example(label) for label in LABELS]
    assert border_control(examples, examples)["accuracy"]["value"] == pytest.approx(accuracy)
