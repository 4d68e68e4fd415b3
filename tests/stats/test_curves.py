import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from classifier.stats import curves
from classifier.stats.confounding import association
from classifier.stats.curves import at_threshold, calibration_error, predictive_values, roc


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 10)), min_size=2, max_size=50))
def test_auc_equals_scikit_learns_with_ties(films):
    present, scores = zip(*films, strict=True)
    assume(len(set(present)) == 2)

    assert roc(present, scores).auc == pytest.approx(roc_auc_score(present, scores))


def test_auc_needs_both_kinds_of_film():
    assert roc([True, True], [0.2, 0.9]).auc is None


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    assert calibration_error([[0.9, 0.05, 0.05]] * 10, [0] * 6 + [1] * 4) == pytest.approx(0.3)
    assert calibration_error([], []) is None


def test_predictive_values_follow_bayes():
    present = [True] * 10 + [False] * 10
    scores = [0.5] * 9 + [0.1] + [0.7] * 2 + [0.1] * 8

    threshold = at_threshold(present, scores, range(20), 0.5)

    assert (threshold.sensitivity.value, threshold.specificity.value) == (0.9, 0.8)
    assert predictive_values(threshold, 0.1) == pytest.approx((0.09 / 0.27, 0.72 / 0.73))


def test_a_device_that_sees_only_one_class_is_worrying():
    labels = np.repeat([0, 1, 2], 30)

    assert association(labels == 2, labels, np.arange(90)).is_worrying


@pytest.mark.parametrize("devices", [1, 3, 60, 300])
def test_unrelated_devices_are_not_worrying_however_many(devices):
    random = np.random.default_rng(devices)
    patients = np.repeat(np.arange(100), 3)
    labels, device = random.integers(0, 3, 100)[patients], random.integers(0, devices, 100)[patients]

    assert not association(device, labels, patients).is_worrying


def test_the_aucs_interval_covers_the_truth_with_repeat_patients():
    random, truth, covered = np.random.default_rng(0), norm.cdf(1.2 / 2**0.5), []
    for _ in range(600):
        patients = np.repeat(np.arange(80), random.integers(1, 5, 80))
        present = (random.random(80) < 0.4)[patients]
        noise = 0.8 * random.normal(size=80)[patients] + 0.6 * random.normal(size=len(patients))
        area = curves.auc(present, 1.2 * present + noise, patients)
        covered.append(area.low <= truth <= area.high)

    assert 0.93 <= np.mean(covered) <= 0.975
