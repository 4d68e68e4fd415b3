import numpy as np
import pytest

from classifier.labels import LABELS
from classifier.network.head import softmax
from classifier.training.examples import Example
from classifier.training.fitting import random_batches
from classifier.training.paper import class_weights
from classifier.training.recipes import LungRecipe
from classifier.training.targets import sampling_shares, targets_of
from classifier.training.tuning import two_step_loss

pytestmark = pytest.mark.slow

LOGITS = np.array([[2, 0, -1], [0, 1, 0.5], [0.5, -1, 1]], np.float32)


def examples(**counts):
    return [
        Example("", key.split("_")[1], None, source=key.split("_")[0])
        for key, n in counts.items()
        for _ in range(n)
    ]


def loss(labels, logits, consistency=0, source="a"):
    recipe = LungRecipe(consistency=consistency, normal_kind_weight=0)
    targets = [targets_of(Example("", label, None, source=source), recipe) for label in labels]
    return np.asarray(two_step_loss(np.array(targets, np.float32), logits))


def test_without_consistency_the_loss_is_cross_entropy():
    assert loss(LABELS, LOGITS) == pytest.approx(-np.log(np.diag(softmax(LOGITS))), abs=0.05)


@pytest.mark.parametrize(
    ("label", "source"), [("tuberculosis", "a"), ("pneumonia", "nih"), ("other_finding", "nih")]
)
def test_an_unverified_label_trains_only_that_it_is_not_covid19(label, source):
    usual, more_normal, more_covid19 = loss(
        [label] * 3, np.float32([[0, 1, 0], [5, 1, 0], [0, 0, 1]]), 0, source
    )
    assert usual == pytest.approx(more_normal)
    assert more_covid19 > usual + 0.5


def test_a_verified_other_finding_is_a_negative_for_both_questions():
    usual, more_normal, more_covid19 = loss(
        ["other_finding"] * 3, np.float32([[0, 1, 0], [5, 1, 0], [0, 0, 1]])
    )
    assert more_normal < usual - 0.5 < more_covid19 - 1


def test_only_a_film_whose_two_looks_disagree_pays_for_consistency():
    batch, labels = LOGITS[[0, 1, 1, 2]], ["pneumonia"] * 4
    penalty = loss(labels, batch, consistency=1) - loss(labels, batch)
    assert penalty[0] == pytest.approx(penalty[3])
    assert penalty[0] > 0.1
    assert penalty[1:3] == pytest.approx([0, 0])


def test_small_groups_are_drawn_more_often_and_noisy_ones_less():
    recipe = LungRecipe(noisy_sources=("nih",), other_disease_weight=0.5)
    shares = sampling_shares(examples(a_normal=16, a_covid19=4, nih_pneumonia=4), recipe)
    assert np.add.reduceat(shares, [0, 16, 20]) == pytest.approx(np.array([4, 2, 1]) / 7)


def test_the_papers_class_weights():
    assert class_weights(np.array([0] * 6 + [1] * 4 + [2] * 2)) == pytest.approx([2 / 3, 1, 2])


def test_batches_depend_on_the_seed_and_not_on_the_threads():
    def drawn(seed):
        batches = random_batches(lambda rng: rng.random(), seed)
        return [next(batches) for _ in range(30)]

    assert drawn(0) == drawn(0)
    assert len(set(drawn(0) + drawn(1))) == 60
