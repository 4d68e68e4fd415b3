import cv2
import numpy as np
import pytest

from classifier.imaging import picture
from classifier.imaging.fingerprint import fingerprint
from classifier.imaging.framing import find_frame, into_frame, out_of_frame
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Radiograph
from classifier.imaging.scoring_input import ScoringInput
from tests.support.phantom import chest


def film_of(grey):
    return ScoringInput.of(Radiograph(grey, (0, 255)))


@pytest.mark.parametrize("seed", range(20))
def test_margins_of_any_shade_on_any_side_leave_the_same_pixels(seed):
    rng, framed = np.random.default_rng(seed), chest(seed)
    for side in rng.permutation(4)[: rng.integers(1, 5)]:
        widths = np.zeros(4, int)
        widths[side] = rng.integers(1, len(chest()) // 2)
        framed = np.pad(framed, widths.reshape(2, 2), constant_values=rng.choice([0, 255, rng.integers(256)]))
    assert np.array_equal(film_of(framed).small, film_of(chest(seed)).small)
    assert film_of(framed).fingerprint == fingerprint(shrink(framed))


def test_a_viewers_panels_text_and_thumbnails_are_left_out():
    screen = np.full((720, 1280), 24, np.uint8)
    screen[:40], screen[:, :160] = 70, 45
    screen[100:612, 500:948] = chest(size=(512, 448))
    for row in range(3):
        screen[60 + 130 * row :, 30:][:110, :100] = chest(row, (110, 100))
        cv2.putText(screen, "W 4095 L 2048", (1050, 90 + 30 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255)
    rows, columns = find_frame(screen).region
    assert (rows.start, rows.stop, columns.start, columns.stop) == pytest.approx((100, 612, 500, 948), abs=6)


@pytest.mark.parametrize(
    "grey", [np.zeros((1, 1), np.uint8), np.full((300, 200), 9, np.uint8), np.eye(64, dtype=np.uint8)]
)
def test_a_picture_with_no_radiograph_stays_whole(grey):
    assert find_frame(grey).box == (0, 0, 1, 1)


def test_points_go_out_of_a_frame_and_back():
    frame = (0.2, 0.1, 0.6, 0.9)
    assert np.allclose(out_of_frame([(0, 0), (0.5, 1)], frame), [(0.2, 0.1), (0.4, 0.9)])
    assert np.allclose(into_frame([(0.4, 0.9)], frame), [(0.5, 1)])


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_a_stored_picture_gives_its_film_again(depth):
    pixels = np.random.default_rng(0).integers(np.iinfo(depth).max, size=(300, 70), dtype=depth)
    again = picture.unpack(picture.pack(Radiograph(pixels, (3, 200))))
    assert (again.window, again.pixels.dtype) == ((3, 200), depth)
    assert np.array_equal(again.pixels, pixels)
