import numpy as np

from classifier.network.familiarity import Familiarity, fit_familiarity, with_look
from classifier.network.vgg import FILTERS

LOOKS = np.random.default_rng(0).uniform(1, 3, (4, FILTERS))


def films(look, seed, count=300):
    return np.square(LOOKS[look] + np.random.default_rng([look, seed]).normal(0, 0.2, (count, FILTERS)))


def unfamiliar(weights, look):
    return (Familiarity(weights).strangeness(films(look, 9)) > 1).mean()


def test_a_new_look_is_flagged_until_it_is_learnt_and_others_stay_as_they_were():
    train, val = (np.r_[films(0, seed), films(1, seed)] for seed in (1, 2))
    weights = fit_familiarity(train, np.repeat([0, 1], 300), val)
    adapted = with_look(weights, films(2, 3, count=100))

    assert unfamiliar(adapted, 0) == unfamiliar(weights, 0) < 0.06
    assert unfamiliar(weights, 2) == unfamiliar(adapted, 3) == 1
    assert unfamiliar(adapted, 2) < 0.08
