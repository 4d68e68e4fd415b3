"""The training targets and sampling rates of the default recipe.

The model answers two questions: is there pneumonia, and if so, is it COVID-19? A disease whose source has no
normal images is used only for the second question, because the network would otherwise learn to recognise the
source and not the disease.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from classifier.labels import COVID19, NORMAL, OTHER_FINDING, PNEUMONIA, POSITIVE_CLASSES, TRAINING_LABELS
from classifier.training.examples import Example
from classifier.training.recipes import LungRecipe


class ImageTargets(NamedTuple):
    pneumonia: float
    pneumonia_weight: float
    covid19: float
    covid19_weight: float
    consistency: float


def is_verified(example: Example, noisy_sources: Collection[str]) -> bool:
    """Return whether the example's label reliably says if there is pneumonia."""
    return example.label in TRAINING_LABELS and example.source not in noisy_sources


def is_used(example: Example, recipe: LungRecipe) -> bool:
    return is_verified(example, recipe.noisy_sources) or example.label != NORMAL


def targets_of(example: Example, recipe: LungRecipe) -> ImageTargets:
    weight = recipe.other_finding_weight if example.label == OTHER_FINDING else 1
    return ImageTargets(
        pneumonia=example.label in POSITIVE_CLASSES[PNEUMONIA],
        pneumonia_weight=weight * is_verified(example, recipe.noisy_sources),
        covid19=example.label == COVID19,
        covid19_weight=recipe.normal_kind_weight if example.label == NORMAL else 1,
        consistency=recipe.consistency,
    )


def sampling_shares(examples: Sequence[Example], recipe: LungRecipe) -> NDArray[np.float64]:
    """Return each image's sampling probability.

    Each combination of source and class is sampled in proportion to the square root of its size.
    """
    sizes = Counter((each.source, each.label) for each in examples)
    shares = np.array([sizes[each.source, each.label] ** -0.5 for each in examples])
    shares[[each.age_group == "child" for each in examples]] *= recipe.child_weight
    shares[[not is_verified(each, recipe.noisy_sources) for each in examples]] *= recipe.other_disease_weight
    return shares / shares.sum()
