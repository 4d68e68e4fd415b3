import numpy as np
import pytest

from classifier.network.head import UNLIKELY_BUT_POSSIBLE, UNSURE_IF_ABNORMAL, Calibration, softmax
from classifier.training.calibration import (
    LOWEST_THRESHOLD,
    MOST_FLAGGED,
    OTHER_DISEASE,
    HeldOut,
    fit_calibration,
    uncertainty_threshold,
)


def fitted(logits, labels, with_bias=True, weights=1.0):
    films = len(labels)
    held_out = HeldOut(logits, labels, np.ones(films) * weights, np.zeros(films, bool), np.zeros(films))
    return fit_calibration(held_out, with_bias)


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    return logits, (softmax(logits).cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)


def test_overconfidence_and_a_skew_are_undone(truth):
    logits, labels = truth
    skewed = 3 * (logits + np.array([1, 0, -1]))
    calibration = fitted(skewed, labels)
    assert calibration.temperature == pytest.approx(3, rel=0.08)
    assert np.abs(calibration.probabilities(skewed) - softmax(logits)).mean() < 0.015


def test_without_a_bias_the_classes_keep_their_order(truth):
    logits, labels = truth
    skewed = logits + np.array([1, 0, -1])
    calibration = fitted(skewed, labels, with_bias=False)
    assert np.array_equal(calibration.probabilities(skewed).argmax(axis=1), skewed.argmax(axis=1))


def test_a_rare_covid19_is_not_made_likelier_than_it_is():
    rng = np.random.default_rng(0)
    logits = np.tile([-9.0, -9, -9], (3000, 1))
    logits[:1000, 0] = logits[1000:, 1] = 0
    logits[1000:, 2] = rng.normal(-1, 3, 2000)
    labels = (softmax(logits).cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)

    calibration = fitted(logits, labels)

    assert calibration.probabilities(logits)[:, 2].mean() == pytest.approx((labels == 2).mean(), abs=0.002)


def test_three_right_answers_do_not_make_a_model_certain():
    calibration = fitted(np.eye(3), np.arange(3))
    assert calibration.probabilities(np.eye(3)).max() < 0.8


def test_the_threshold_flags_no_more_than_it_needs_to_and_never_too_many():
    confidence = np.linspace(0.65, 1, 1000)
    doubtful_tenth = uncertainty_threshold(confidence, np.arange(1000) >= 100)
    assert (confidence < doubtful_tenth).sum() == 63  # 37 errors in the other 937 are under 4%.
    hopeless = uncertainty_threshold(confidence, np.arange(1000) % 2 == 0)
    assert (confidence < hopeless).mean() == MOST_FLAGGED
    assert uncertainty_threshold(confidence - 0.3, np.ones(1000, bool)) == LOWEST_THRESHOLD


def test_other_diseases_raise_the_bar_for_covid19_and_leave_abnormality_alone(truth):
    logits, labels = truth
    lookalikes = np.column_stack([np.full(400, 9.0), np.zeros(400), np.linspace(-1, 2, 400)])
    both = np.r_[logits, lookalikes], np.r_[labels, [OTHER_DISEASE] * 400]

    before, after = (
        each.probabilities(logits) for each in (fitted(*truth), fitted(*both, weights=both[1] < 3))
    )

    assert after[:, 0].mean() == pytest.approx(before[:, 0].mean(), abs=0.005)
    assert after[:, 2].mean() < before[:, 2].mean() - 0.01


def test_the_margin_grows_until_few_normals_are_called_covid19():
    clear = np.tile(8 * np.eye(3), (100, 1)), np.tile([0, 1, 2], 100)
    close = np.tile([-1.0, 0, 0.9], (35, 1)), np.tile([0, 2, 2, 2, 2, 1, 1], 5)
    logits, labels = map(np.concatenate, zip(clear, close, strict=True))

    calibration = fitted(logits, labels)

    assert calibration.covid19_margin > fitted(*clear).covid19_margin == 1
    assert set(calibration.labels(logits[labels == 0])) == {0, 1}


@pytest.mark.parametrize(("lookalikes", "is_lowest"), [(0, True), (20, False)])
def test_the_margin_favours_covid19_only_while_other_pneumonia_is_rarely_called_that(lookalikes, is_lowest):
    labels = np.r_[np.tile([0, 1, 2, OTHER_DISEASE], 100), np.tile([1, 1, 1, 2, 2], lookalikes)].astype(int)
    logits = np.r_[
        np.tile(8 * np.eye(3)[[0, 1, 2, 0]], (100, 1)), np.tile([-8, 0, -0.2], (5 * lookalikes, 1))
    ]
    logits[3:400:4, 2] = -8

    assert (fitted(logits, labels).covid19_margin == 0.5) == is_lowest


def hospital(seed, counts):
    """Return normals, other findings that look half like pneumonia, and pneumonia, and their weights."""
    labels = np.repeat([0, OTHER_DISEASE, 1], counts)
    evidence = np.random.default_rng(seed).normal(np.repeat([-2, 0, 1], counts))
    logits = np.column_stack([-2 * evidence, np.zeros(len(labels)), np.full(len(labels), -9)])
    return logits, labels, np.repeat(np.array([0.33, 0.44, 0.23]) * sum(counts) / counts, counts)


def test_probabilities_and_the_threshold_hold_on_the_mix_and_not_on_the_sample():
    logits, labels, weights = hospital(0, (3000, 500, 2000))
    calibration = fitted(logits, labels, weights=weights)
    logits, labels, _ = hospital(1, (6600, 8800, 4600))
    chance, present = 1 - calibration.probabilities(logits)[:, 0], labels == 1

    for band in (chance < 0.1, chance > 0.7):
        assert present[band].mean() == pytest.approx(chance[band].mean(), abs=0.05)
    assert calibration.default_threshold < 0.3
    assert (calibration.labels(logits)[present] > 0).mean() == pytest.approx(0.83, abs=0.03)


def test_a_model_that_finds_enough_at_even_odds_keeps_that_threshold():
    assert fitted(np.tile(8 * np.eye(3), (100, 1)), np.tile([0, 1, 2], 100)).default_threshold == 0.5


@pytest.mark.parametrize("threshold", [0.05, 0.2, 0.5])
def test_moving_the_threshold_with_the_odds_changes_no_label(truth, threshold):
    calibration = Calibration(1.3, (0.4, 0, -0.2), covid19_margin=1.5, default_threshold=0.3)

    assert np.array_equal(calibration.moved_to(threshold).labels(truth[0]), calibration.labels(truth[0]))


@pytest.mark.parametrize(
    ("probabilities", "label", "doubt"),
    [
        ((0.95, 0.04, 0.01), "normal", ""),
        ((0.81, 0.18, 0.01), "normal", UNSURE_IF_ABNORMAL),
        ((0.79, 0.2, 0.01), "pneumonia", UNLIKELY_BUT_POSSIBLE),
        ((0.6, 0.05, 0.35), "covid19", UNLIKELY_BUT_POSSIBLE),
        ((0.45, 0.54, 0.01), "pneumonia", UNSURE_IF_ABNORMAL),
        ((0.2, 0.79, 0.01), "pneumonia", ""),
    ],
)
def test_results_on_both_sides_of_a_low_threshold_are_flagged(probabilities, label, doubt):
    calibration = Calibration(uncertain_below=0.6, default_threshold=0.2)

    assert (calibration.label(probabilities), calibration.doubt(probabilities)) == (label, doubt)
