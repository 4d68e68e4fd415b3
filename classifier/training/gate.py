"""Training of the gate, the small network that holds back images that are not frontal chest X-rays.

The gate classifies the type of image. That rejects fewer valid but unfamiliar chest X-rays than novelty
detection does.
"""

from collections import Counter
from collections.abc import Sequence

import keras
import numpy as np
from numpy.random import Generator

from classifier.imaging.framing import find_frame
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey
from classifier.network import small_networks
from classifier.network.vgg import Floats, Weights
from classifier.training import synthetic_negatives
from classifier.training.augmentation import another_look, cloud, harsh_look, reframe, warp
from classifier.training.examples import BadData, Example
from classifier.training.fitting import Minibatch, fit, random_batches, stacked, warm_cosine
from classifier.training.keras_small_networks import KerasNetwork

STEPS = 4000
BATCH_SIZE = 64
REAL_KINDS = ("limb", "lateral", "ct")
SHARES = {
    small_networks.CHEST: 0.45,
    "limb": 0.12,
    "lateral": 0.12,
    "ct": 0.05,
    "negative": 0.08,
    "turned": 0.09,
    "picture": 0.09,
}
HELD_VAL_SHARE = 0.005
HIGHEST_THRESHOLD = 0.5


def fit_gate(
    chests: Sequence[Example], unsuitable: Sequence[Example], seed: int, steps: int = STEPS
) -> Weights:
    real = {kind: [each.picture for each in unsuitable if each.label == kind] for kind in REAL_KINDS}
    if absent := [kind for kind in REAL_KINDS if not real[kind]]:
        raise BadData(f"unsuitable.csv needs 'train' images of the kind '{absent[0]}'.")
    # Oversample the small sources, because they provide most of the variety.
    sizes = Counter(each.source for each in chests)
    shares = np.array([sizes[each.source] ** -0.5 for each in chests])

    def batch(rng: Generator) -> Minibatch:
        kinds = rng.choice(list(SHARES), BATCH_SIZE, p=list(SHARES.values()))
        chosen = rng.choice(len(chests), BATCH_SIZE, p=shares / shares.sum())
        return stacked([_sample(kind, chests[at], real, rng) for kind, at in zip(kinds, chosen, strict=True)])

    keras.utils.set_random_seed(seed)
    network = KerasNetwork(small_networks.gate)
    network.model.compile(
        keras.optimizers.AdamW(warm_cosine(3e-3, steps), weight_decay=0.05),
        keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.01),
    )
    fit(network.model, random_batches(batch, seed), "Training the gate", 1, steps)
    return network.folded_weights()


def threshold(weights: Weights, val_chests: Sequence[Example]) -> float:
    """Return the chest X-ray probability below which the gate holds an image.

    It is 50%, or lower if that would hold more than `HELD_VAL_SHARE` of the validation images.
    """
    gate = small_networks.Gate(weights, hold_below=0)
    chances = [gate.probabilities(each.picture)[small_networks.CHEST] for each in val_chests]
    return round(min(float(np.quantile(chances, HELD_VAL_SHARE)), HIGHEST_THRESHOLD), 4)


def _sample(kind: str, chest: Example, real: dict[str, list[Grey]], rng: Generator) -> tuple[Floats, Floats]:
    grey = _picture_of(kind, chest, real, rng)
    if rng.random() < 0.8:
        grey = warp(grey, *reframe(rng))
    if rng.random() < 0.5:
        grey = grey[find_frame(grey).region]
    grey = shrink(grey, small_networks.INPUT_SIZE)
    grey = another_look(harsh_look(grey, rng) if rng.random() < 0.35 else grey, rng)
    target = np.array([kind == each for each in small_networks.KINDS], np.float32)
    return small_networks.standardised_input(grey), target[None, None]


def _picture_of(kind: str, chest: Example, real: dict[str, list[Grey]], rng: Generator) -> Grey:
    grey = chest.picture
    if chest.lung_mask is not None and rng.random() < 0.4:
        grey = cloud(grey, chest.lung_mask, rng)
    match kind:
        case small_networks.CHEST:
            return grey
        case "negative":
            return 255 - grey
        case "turned":
            return synthetic_negatives.turned(grey, rng)
        case "picture":
            return synthetic_negatives.picture(rng)
        case "limb" if rng.random() < 0.3:
            return synthetic_negatives.fragment(grey, rng)
        case "lateral" if rng.random() < 0.3:
            return synthetic_negatives.mock_lateral(chest.picture, rng)
    grey = real[kind][rng.integers(len(real[kind]))]
    if rng.random() < (0.6 if kind == "limb" else 0.2):
        grey = synthetic_negatives.turned(grey, rng)
    return 255 - grey if rng.random() < 0.08 else grey
