import numpy as np
import pytest
from scipy.stats import binomtest

from classifier.stats.agreement import kappa, kappa_gain
from classifier.stats.intervals import proportion

PREVALENCE = np.array([0.5, 0.35, 0.15])


def clinic(random, patients, skill):
    """Simulate patients with 1 to 8 images each, on most of which the model repeats its first answer."""
    patient = np.repeat(np.arange(patients), np.minimum(random.geometric(0.4, patients), 8))
    truth = random.choice(3, patients, p=PREVALENCE)

    def answers(labels):
        guesses = random.choice(3, len(labels), p=PREVALENCE)
        return np.where(random.random(len(labels)) < skill, labels, guesses)

    repeats = random.random(len(patient)) < 0.85
    return truth[patient], np.where(repeats, answers(truth)[patient], answers(truth[patient])), patient


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@pytest.mark.parametrize(("patients", "skill"), [(60, 0.6), (150, 0.75), (400, 0.4), (200, 0.9)])
def test_the_kappa_interval_covers_the_truth_with_repeat_patients(patients, skill):
    random = np.random.default_rng(7)
    # The simulated model's guesses follow the prevalence, so its true kappa equals `skill`.
    clinics = [clinic(random, patients, skill) for _ in range(2000)]

    assert 0.93 <= coverage([kappa(*films) for films in clinics], skill) <= 0.97
    assert coverage([kappa(*films[:2]) for films in clinics], skill) < 0.88


def test_single_films_give_the_wilson_interval():
    estimate = proportion([True] * 17 + [False] * 6)

    assert (estimate.low, estimate.high) == pytest.approx(
        tuple(binomtest(17, 23).proportion_ci(method="wilson"))
    )


def test_many_films_of_few_patients_are_worth_the_patients():
    repeated = proportion([True] * 40, np.repeat(np.arange(4), 10))

    assert repeated.low == pytest.approx(proportion([True] * 4).low)


def test_the_gain_interval_covers_no_gain_between_equal_models():
    random = np.random.default_rng(3)
    gains = []
    for _ in range(1000):
        truth, first, patient = clinic(random, 150, 0.7)
        second = np.where(random.random(len(truth)) < 0.7, truth, random.choice(3, len(truth), p=PREVALENCE))
        gains.append(kappa_gain(truth, first, second, patient))

    assert 0.93 <= coverage(gains, 0) <= 0.97
