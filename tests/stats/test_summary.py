import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from classifier.stats.summary import summarise

PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=40)


def films_of(matrix):
    pairs = [(row, column) for (row, column), count in np.ndenumerate(matrix) for _ in range(count)]
    return zip(*pairs, strict=True)


def same(ours, theirs):
    return ours is None if math.isnan(theirs) else ours == pytest.approx(theirs)


def test_the_papers_matrix_gives_the_papers_figures():
    summary = summarise(*films_of([[264, 20, 4], [20, 490, 8], [0, 0, 42]]))

    assert summary.n == 848
    assert summary.accuracy.value == pytest.approx(0.9387, abs=5e-5)
    assert summary.kappa.value == pytest.approx(0.8811, abs=5e-5)
    assert summary.covid19.specificity.value == pytest.approx(794 / 806)
    assert summary.covid19.sensitivity.value == 1
    assert summary.covid19.sensitivity.low == pytest.approx(0.916, abs=5e-4)


@given(PAIRS)
def test_figures_equal_scikit_learns(pairs):
    confirmed, predicted = zip(*pairs, strict=True)
    summary = summarise(confirmed, predicted)

    with warnings.catch_warnings(action="ignore"):
        assert same(summary.kappa.value, metrics.cohen_kappa_score(confirmed, predicted))
    assert (
        summary.confusion_matrix == metrics.confusion_matrix(confirmed, predicted, labels=[0, 1, 2]).tolist()
    )
    assert same(summary.accuracy.value, metrics.accuracy_score(confirmed, predicted))
    options = {"labels": [0, 1, 2], "zero_division": np.nan}
    by_class = metrics.precision_recall_fscore_support(confirmed, predicted, **options)
    for ours, theirs in zip(summary.per_class.values(), zip(*by_class, strict=True), strict=True):
        assert all(map(same, (ours.precision, ours.recall, ours.f1, ours.n), theirs))
    macro = metrics.precision_recall_fscore_support(confirmed, predicted, average="macro", **options)
    assert all(map(same, (summary.macro.precision, summary.macro.recall, summary.macro.f1), macro))
    assert same(summary.weighted.f1, metrics.f1_score(confirmed, predicted, average="weighted", **options))


@given(PAIRS)
def test_an_interval_holds_its_value_and_has_width(pairs):
    confirmed, predicted = zip(*pairs, strict=True)
    summary = summarise(confirmed, predicted, [film // 2 for film in range(len(pairs))])

    for figure in (summary.kappa, summary.accuracy, summary.covid19.specificity):
        if figure.value is not None:
            assert -1 <= figure.low <= figure.value <= figure.high <= 1
            assert figure.low < figure.high


def test_without_films_every_figure_is_undefined():
    summary = summarise([], [])

    assert (summary.kappa.value, summary.accuracy.value, summary.macro.f1) == (None, None, None)
    assert summary.confusion_matrix == [[0] * 3] * 3


def test_one_class_alone_has_no_kappa_and_no_sensitivity():
    summary = summarise([0, 0], [0, 0])

    assert summary.accuracy.value == 1
    assert (summary.kappa.value, summary.covid19.sensitivity.value, summary.covid19.f1) == (None, None, None)
