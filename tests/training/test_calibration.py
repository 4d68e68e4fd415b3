import numpy as np
import pytest

from classifier.network.head import softmax
from classifier.training.calibration import (
    LOWEST_THRESHOLD,
    MOST_FLAGGED,
    fit_calibration,
    uncertainty_threshold,
)


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    return logits, (softmax(logits).cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)


def test_overconfidence_and_a_skew_are_undone(truth):
    logits, labels = truth
    skewed = 3 * (logits + np.array([1, 0, -1]))
    calibration = fit_calibration(skewed, labels, np.zeros(len(labels), bool), with_bias=True)
    assert calibration.temperature == pytest.approx(3, rel=0.08)
    assert np.abs(calibration.probabilities(skewed) - softmax(logits)).mean() < 0.015


def test_without_a_bias_no_label_changes(truth):
    logits, labels = truth
    skewed = logits + np.array([1, 0, -1])
    calibration = fit_calibration(skewed, labels, np.zeros(len(labels), bool), with_bias=False)
    assert np.array_equal(calibration.probabilities(skewed).argmax(axis=1), skewed.argmax(axis=1))


def test_a_rare_covid19_is_not_made_likelier_than_it_is():
    rng = np.random.default_rng(0)
    logits = np.tile([-9.0, -9, -9], (3000, 1))
    logits[:1000, 0] = logits[1000:, 1] = 0
    logits[1000:, 2] = rng.normal(-1, 3, 2000)
    labels = (softmax(logits).cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)

    calibration = fit_calibration(logits, labels, np.zeros(3000, bool), with_bias=True)

    assert calibration.probabilities(logits)[:, 2].mean() == pytest.approx((labels == 2).mean(), abs=0.002)


def test_three_right_answers_do_not_make_a_model_certain():
    calibration = fit_calibration(np.eye(3), np.arange(3), np.zeros(3, bool), with_bias=True)
    assert calibration.probabilities(np.eye(3)).max() < 0.8


def test_the_threshold_flags_no_more_than_it_needs_to_and_never_too_many():
    confidence = np.linspace(0.65, 1, 1000)
    doubtful_tenth = uncertainty_threshold(confidence, np.arange(1000) >= 100)
    assert (confidence < doubtful_tenth).sum() == 63  # 37 errors in the other 937 are under 4%.
    hopeless = uncertainty_threshold(confidence, np.arange(1000) % 2 == 0)
    assert (confidence < hopeless).mean() == MOST_FLAGGED
    assert uncertainty_threshold(confidence - 0.3, np.ones(1000, bool)) == LOWEST_THRESHOLD
