import numpy as np
import pytest

from classifier.imaging.preprocessing import PREPROCESSINGS, network_input, shrink
from classifier.imaging.steps import preprocessing_steps, step_titles
from tests.support.phantom import chest

OUTLINE = [
    [[0.15, 0.2], [0.42, 0.2], [0.42, 0.8], [0.1, 0.8]],
    [[0.58, 0.2], [0.85, 0.2], [0.9, 0.8], [0.6, 0.8]],
]


@pytest.mark.parametrize("preprocessing", PREPROCESSINGS)
def test_the_steps_run_from_the_resized_film_to_the_network_input(preprocessing):
    film = chest()
    steps = preprocessing_steps(film, preprocessing, OUTLINE)
    assert [(step.name, step.title, step.caption) for step in steps] == step_titles(preprocessing)
    assert np.array_equal(steps[0].picture, shrink(film))
    assert (np.atleast_3d(steps[-1].picture) == network_input(shrink(film), preprocessing, OUTLINE)).all()
    assert len({step.picture.tobytes() for step in steps}) == len(steps)


def test_the_outline_is_drawn_where_it_lies():
    picture = preprocessing_steps(chest(), "lungs", OUTLINE)[1].picture
    rows, columns = np.nonzero(picture[..., 0] != picture[..., 2])
    box = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / 224
    assert box == pytest.approx([0.1, 0.2, 0.9, 0.8], abs=0.015)
