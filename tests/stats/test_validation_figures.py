"""Seeded simulations of whole validations, in which the results for one patient's images are correlated."""

from statistics import NormalDist

import numpy as np
import pytest

from classifier.stats import curves, operating_point, paired
from classifier.stats.agreement import kappa
from classifier.stats.planning import LIKENESS, POWER, Criterion
from classifier.stats.summary import detection

STUDIES = 2000
PREVALENCE, APART, CUT = 0.3, 2.0, 0.9
PHI = NormalDist().cdf
SENSITIVITY, SPECIFICITY, AUC = PHI(APART - CUT), PHI(CUT), PHI(APART / 2**0.5)


def study(random, films):
    """Simulate each image's true status and patient, and return them with a function that draws scores.

    The scores of one patient's images have the correlation `LIKENESS`.
    """
    patients = np.repeat(np.arange(films), random.choice([1, 1, 2, 4], films))[:films]
    present = (random.random(films) < PREVALENCE)[patients]

    def scores(apart=APART):
        is_like_the_patient = random.random(films) < LIKENESS**0.5
        return apart * present + np.where(
            is_like_the_patient, random.normal(size=films)[patients], random.normal(size=films)
        )

    return present, patients, scores


def true_figures(sensitivity=SENSITIVITY, specificity=SPECIFICITY):
    hits, rejections = PREVALENCE * sensitivity, (1 - PREVALENCE) * specificity
    called = hits + (1 - PREVALENCE) * (1 - specificity)
    chance = called * PREVALENCE + (1 - called) * (1 - PREVALENCE)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": hits / called,
        "npv": rejections / (1 - called),
        "accuracy": hits + rejections,
        "kappa": (hits + rejections - chance) / (1 - chance),
        "auc": AUC,
    }


def figures(present, patients, scores):
    found = vars(detection(present, scores > CUT, patients))
    return found | {
        "kappa": kappa(present, scores > CUT, patients),
        "auc": curves.auc(present, scores, patients),
    }


def test_each_interval_covers_the_truth_95_times_in_100():
    random, truth = np.random.default_rng(0), true_figures()
    covered = dict.fromkeys(truth, 0)
    for _ in range(STUDIES):
        present, patients, scores = study(random, 500)
        found = figures(present, patients, scores())
        for name, value in truth.items():
            covered[name] += (found[name].low <= value <= found[name].high) / STUDIES
    assert covered == pytest.approx(dict.fromkeys(truth, 0.95), abs=0.02)


@pytest.mark.parametrize("other", [APART, APART - 0.4])
def test_a_paired_interval_covers_the_true_difference_so_equal_models_seldom_differ(other):
    random = np.random.default_rng(1)
    ours, theirs = true_figures(), true_figures(PHI(other - CUT)) | {"auc": PHI(other / 2**0.5)}
    missed = dict.fromkeys(("sensitivity", "specificity", "kappa", "auc"), 0)
    for _ in range(STUDIES):
        present, patients, scores = study(random, 500)
        both = scores(), scores(other)
        found = vars(paired.differences(present, (both[0] > CUT, both[1] > CUT), patients, both))
        for name in missed:
            missed[name] += (not found[name].low <= ours[name] - theirs[name] <= found[name].high) / STUDIES
    assert all(0.03 <= share <= (0.06 if other == APART else 0.07) for share in missed.values()), missed


@pytest.mark.parametrize(("metric", "above"), [("sensitivity", 0.75), ("specificity", 0.72), ("auc", 0.87)])
def test_the_planned_size_gives_the_stated_power(metric, above):
    random, criterion = np.random.default_rng(2), Criterion(metric, above, true_figures()[metric])
    films, met = criterion.films_needed(PREVALENCE, (1 + 1 + 4 + 16) / (1 + 1 + 2 + 4)), 0
    for _ in range(STUDIES // 2):
        present, patients, scores = study(random, films)
        met += criterion.outcome(figures(present, patients, scores())[metric]) == "met"
    assert met / (STUDIES // 2) == pytest.approx(POWER, abs=0.05)


@pytest.mark.parametrize(
    ("metric", "films"), [("sensitivity", 120), ("sensitivity", 600), ("specificity", 120)]
)
def test_a_threshold_holds_on_patients_that_it_never_saw(metric, films):
    random, unseen = np.random.default_rng(3), []
    for _ in range(200):
        present, _, scores = study(random, films)
        at = operating_point.threshold_for(metric, 0.9, present, scores())
        unseen.append(PHI(APART - at) if metric == "sensitivity" else PHI(at))
    assert np.mean(unseen) == pytest.approx(0.9, abs=0.02)


def test_shifted_probabilities_are_right_at_the_new_prevalence():
    present, _, scores = study(np.random.default_rng(4), 20_000)
    at_even_odds = 1 / (1 + np.exp(-(APART * scores() - APART**2 / 2)))
    assert operating_point.shift_for(0.02, present, at_even_odds) == pytest.approx(
        np.log(0.02 / 0.98), abs=0.1
    )


def test_with_few_images_a_difference_stays_in_its_interval_and_within_what_is_possible():
    random, extremes = np.random.default_rng(0), set()
    for _ in range(500):
        present, first, second = random.random((3, images := random.integers(2, 8))) < 0.5
        found = paired.differences(present, (first, second), range(images), tuple(random.random((2, images))))
        assert not found.can_be_judged
        for name, each in vars(found).items():
            if each.value is not None:
                largest = 2 if name == "kappa" else 1
                assert -largest <= each.low <= each.value <= each.high <= largest
                extremes |= {name} if abs(each.value) == largest else set()
    assert extremes == {"sensitivity", "specificity", "kappa", "auc"}
