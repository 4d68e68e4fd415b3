import numpy as np
import pytest

from classifier.imaging.geometry import with_square_pixels
from classifier.imaging.limits import Limits


@pytest.mark.parametrize(("pixel_aspect_ratio", "axis"), [(2, 0), (0.5, 1)])
def test_oblong_pixels_are_made_square_without_blurring(pixel_aspect_ratio, axis):
    pixels = np.random.default_rng(0).integers(4096, size=(40, 30), dtype=np.uint16)
    assert np.array_equal(with_square_pixels(pixels, pixel_aspect_ratio, Limits()), pixels.repeat(2, axis))
