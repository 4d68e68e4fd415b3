import numpy as np
import pytest

from classifier.imaging import lungs
from classifier.imaging.preprocessing import shrink
from tests.support.phantom import chest


def rectangle(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


PAIR = [rectangle(0.125, 0.25, 0.375, 0.75), rectangle(0.625, 0.25, 0.875, 0.625)]


def test_tracing_keeps_the_two_largest_regions_in_place():
    logits = np.full((64, 64), -5, np.float32)
    logits[16:48, 8:24] = logits[8:56, 40:56] = logits[52:62, 2:12] = 5
    left, right = lungs.trace(logits)
    assert [*np.min(left, axis=0), *np.max(left, axis=0)] == pytest.approx(
        [0.125, 0.25, 0.375, 0.75], abs=0.01
    )
    assert np.min(right, axis=0) == pytest.approx([0.625, 0.125], abs=0.01)


def test_a_speck_is_no_lung():
    logits = np.full((64, 64), -5, np.float32)
    logits[30:33, 30:33] = 5
    assert lungs.trace(logits) == []


@pytest.mark.parametrize(
    ("outline", "words"),
    [
        ([], "No lungs"),
        (PAIR[:1], "Two separate lungs"),
        ([PAIR[0], rectangle(0.6, 0.25, 0.8, 0.35)], "far smaller"),
        ([rectangle(0.3, 0.3, 0.4, 0.5), rectangle(0.5, 0.3, 0.6, 0.5)], "implausible share"),
        ([rectangle(0, 0, 0.49, 1), rectangle(0.51, 0, 1, 1)], "implausible share"),
    ],
)
def test_an_implausible_outline_is_explained(outline, words):
    assert words in lungs.implausibility(outline)


def test_a_plausible_pair_is_cropped_to():
    assert lungs.implausibility(PAIR) == ""
    assert lungs.kept_box(PAIR) == (0.125, 0.25, 0.875, 0.75)


def test_a_lung_that_the_outline_lost_is_not_cut_away():
    assert lungs.kept_box(PAIR[:1])[2] > 0.85


def test_nothing_outside_the_lungs_reaches_the_network():
    film = shrink(chest())
    marked = film.copy()
    marked[:50] = marked[:, :24] = marked[160:, 170:] = 255
    assert np.array_equal(lungs.isolate(marked, PAIR), lungs.isolate(film, PAIR))


def test_the_crop_is_registered_with_its_box():
    film = np.full((224, 224), 50, np.uint8)
    film[76:92, 62:78] = 200  # Its centre is a quarter of the way across the box, and a quarter down.
    rows, columns = np.nonzero(lungs.isolate(film, PAIR) > 128)
    assert (rows.mean(), columns.mean()) == pytest.approx((55.5, 55.5), abs=0.5)


def test_brightness_and_contrast_are_stretched_away():
    film = shrink(chest())
    difference = lungs.isolate(film // 2 + 90, PAIR).astype(int) - lungs.isolate(film, PAIR)
    assert np.abs(difference).mean() < 2
