"""Tests specificity at a matched sensitivity, and the conclusion of a comparison, on simulated models."""

from statistics import NormalDist

import numpy as np
import pytest

from classifier.stats.matched import match, matched_gain
from classifier.stats.ranking import Answers, rank


@pytest.mark.parametrize(("positives", "images_each"), [(15, 1), (100, 1), (60, 3)])
def test_the_intervals_at_matched_sensitivity_cover_the_truth(positives, images_each):
    random, covered = np.random.default_rng(0), []
    patients = np.repeat(np.arange(4 * positives), images_each)
    present, separations = patients < positives, (2.0, 1.6)
    one, other = (NormalDist().cdf(each + NormalDist().inv_cdf(0.1)) for each in separations)
    for _ in range(300):
        noise = random.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 4 * positives)[patients].T
        first, second = (
            match(present, each + apart * present, patients, 0.9)
            for each, apart in zip(noise, separations, strict=True)
        )
        own, gain = first.specificity, matched_gain(first, second, patients)
        # The copies of a patient's image are tied, which can leave the difference undefined.
        covered.append(
            [own.low <= one <= own.high, gain.value is None or gain.low <= one - other <= gain.high]
        )

    assert np.mean(covered, axis=0).min() > 0.93


def test_four_equal_models_are_rarely_told_apart():
    random, present, claims, uncorrected = np.random.default_rng(0), np.arange(200) < 80, 0, 0
    for _ in range(200):
        scores = random.normal(size=(4, 200)) + 1.5 * present
        answers = [Answers(name, each > 0.75, each) for name, each in zip("ABCD", scores, strict=True)]
        found = rank(present, answers, np.arange(200), 0.9)
        claims += "higher AUC" in found.conclusion
        uncorrected += any(pair.auc.low > 0 for pair in found.pairs)

    assert claims <= 14 < uncorrected


def test_models_without_numbers_are_described_by_what_each_trades():
    number = np.arange(400)
    present = number < 200

    def answers(name, missed, false):
        return Answers(name, np.where(present, number >= missed, number < 200 + false), None)

    models = [answers("A", 80, 0), answers("B", 10, 30), answers("C", 11, 30), answers("D", 60, 90)]

    assert rank(present, models, number, 0.9).conclusion.endswith(
        "own threshold, B is more sensitive but less specific than A, and is more sensitive and more "
        "specific than D, but is not clearly different from C."
    )
