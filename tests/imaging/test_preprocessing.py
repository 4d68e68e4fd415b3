import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from classifier.imaging.preprocessing import PREPROCESSINGS, network_input, remove_diaphragm, shrink
from tests.support.phantom import chest


@pytest.fixture
def film():
    """Return an image with a bright dome that has a hole in it, a smaller bright marker, and a speck."""
    film = np.full((224, 224), 100, np.uint8)
    film[:20] = 10
    film[170:, 30:190] = 240
    film[190:205, 100:115] = 120
    film[30:45, 190:205] = 250
    film[100, 100] = 255
    return film


def test_only_the_largest_bright_region_is_removed_with_its_holes(film):
    removed = remove_diaphragm(film)
    assert not removed[170:, 30:190].any()
    assert np.array_equal(removed[:165], film[:165])


def test_a_region_below_nine_tenths_of_the_range_stays(film):
    film[film == 240] = 228  # The threshold is 10 + 0.9 * 245.
    removed = remove_diaphragm(film)
    assert np.array_equal(removed[60:], film[60:])
    assert not removed[30:45, 190:205].any()


def test_the_channels_are_the_film_its_bilateral_filtering_and_its_equalisation():
    small = shrink(chest())
    base = remove_diaphragm(small)
    expected = np.dstack([base, cv2.bilateralFilter(base, 9, 75, 75), cv2.equalizeHist(base)])
    assert np.array_equal(network_input(small, "paper"), expected)


def test_the_ablations_leave_out_what_they_say(film):
    assert np.array_equal(network_input(film, "filters")[..., 0], film)
    assert not np.array_equal(network_input(film, "filters")[..., 2], film)
    assert (network_input(film, "plain") == film[..., None]).all()


def test_resizing_averages_areas_rather_than_sampling():
    stripes = np.tile(np.array([0, 0, 0, 200], np.uint8), (448, 224))
    assert (shrink(stripes) == 50).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40))), st.sampled_from(PREPROCESSINGS))
def test_any_picture_gives_an_input_and_is_left_unchanged(picture, preprocessing):
    small = shrink(picture)
    before = small.copy()
    channels = network_input(small, preprocessing)
    assert (channels.shape, channels.dtype) == ((224, 224, 3), np.uint8)
    assert np.array_equal(small, before)
