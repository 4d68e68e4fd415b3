"""What each film teaches the default recipe, and how often it is drawn.

The model answers two questions: are the lungs abnormal, and if so is it COVID-19? A source with one class
teaches its own look, so a disease whose hospital gives no normal film teaches only the second.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from classifier.labels import COVID19, LABELS, NORMAL
from classifier.training.examples import Example
from classifier.training.recipes import LungRecipe


class FilmTargets(NamedTuple):
    abnormal: float
    abnormal_weight: float
    covid19: float
    covid19_weight: float
    consistency: float


def is_sound(example: Example, recipe: LungRecipe) -> bool:
    """Whether its label may teach, or judge, the first question."""
    return example.label in LABELS and example.source not in recipe.noisy_sources


def teaches(example: Example, recipe: LungRecipe) -> bool:
    return is_sound(example, recipe) or example.label != NORMAL


def targets_of(example: Example, recipe: LungRecipe) -> FilmTargets:
    return FilmTargets(
        abnormal=example.label != NORMAL,
        abnormal_weight=is_sound(example, recipe),
        covid19=example.label == COVID19,
        covid19_weight=recipe.normal_kind_weight if example.label == NORMAL else 1,
        consistency=recipe.consistency,
    )


def sampling_shares(examples: Sequence[Example], recipe: LungRecipe) -> NDArray[np.float64]:
    """Each source's films of each class are drawn in proportion to the square root of their number."""
    sizes = Counter((each.source, each.label) for each in examples)
    shares = np.array([sizes[each.source, each.label] ** -0.5 for each in examples])
    shares[[each.age_group == "child" for each in examples]] *= recipe.child_weight
    shares[[not is_sound(each, recipe) for each in examples]] *= recipe.other_disease_weight
    return shares / shares.sum()
