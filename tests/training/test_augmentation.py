import numpy as np
import pytest

from classifier.training.augmentation import another_look, cloud, reframe, warp
from tests.support.films import film


@pytest.mark.parametrize("seed", range(10))
def test_a_picture_moves_as_its_points_do(seed):
    picture = np.zeros((224, 224), np.uint8)
    picture[80:90, 60:70] = 255
    affine, _ = reframe(np.random.default_rng(seed))
    rows, columns = np.nonzero(warp(picture, affine) > 127)
    expected = affine @ [65 / 224, 85 / 224, 1] * 224 - 0.5
    assert (columns.mean(), rows.mean()) == pytest.approx(expected, abs=0.5)


def test_another_look_changes_the_tones_and_keeps_the_anatomy():
    original, rng = film("pneumonia", 0), np.random.default_rng(0)
    looks = [another_look(original, rng) for _ in range(30)]
    assert np.array_equal(original, film("pneumonia", 0))
    assert np.std([look.mean() for look in looks]) > 5
    assert min(np.corrcoef(look.ravel(), original.ravel())[0, 1] for look in looks) > 0.8


def test_clouding_only_brightens_and_only_the_lungs():
    original, rng = film("normal", 0), np.random.default_rng(0)
    mask = np.zeros_like(original)
    mask[50:160, 40:90] = mask[50:160, 135:185] = 255
    added = np.array([cloud(original, mask, rng) for _ in range(20)], int) - original
    assert added.min() == 0
    assert added[:, mask > 0].mean() > 10
    assert not added[:, 170:].any()
