"""Training of the lung segmenter on the images that have a lung mask."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator

from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey
from classifier.network import small_networks
from classifier.network.vgg import Floats, Weights
from classifier.training.augmentation import another_look, cloud, reframe, warp
from classifier.training.fitting import Minibatch, fit, random_batches, stacked, warm_cosine
from classifier.training.keras_small_networks import KerasNetwork

STEPS = 2500
BATCH_SIZE = 32


def fit_segmenter(masked: Sequence[tuple[Grey, Grey]], seed: int, steps: int = STEPS) -> Weights:
    """Train the segmenter on pairs of an image and its lung mask, and return its weights."""

    def batch(rng: Generator) -> Minibatch:
        return stacked([_sample(masked[index], rng) for index in rng.integers(len(masked), size=BATCH_SIZE)])

    keras.utils.set_random_seed(seed)
    network = KerasNetwork(small_networks.segmenter)
    network.model.compile(keras.optimizers.AdamW(warm_cosine(4e-3, steps), weight_decay=0.02), _loss)
    fit(network.model, random_batches(batch, seed), "Training the segmenter", 1, steps)
    return network.folded_weights()


def _sample(masked: tuple[Grey, Grey], rng: Generator) -> tuple[Floats, Floats]:
    grey, mask = masked
    # No COVID-19 image has a mask. Simulating consolidation under an unchanged mask trains the segmenter to
    # include opaque lung.
    if rng.random() < 0.5:
        grey = cloud(grey, mask, rng)
    affine, surround = reframe(rng)
    grey = another_look(shrink(warp(grey, affine, surround), small_networks.INPUT_SIZE), rng)
    target = shrink(warp(mask, affine, 0), small_networks.MASK_SIZE)
    return small_networks.standardised_input(grey), np.divide(target[..., None], 255, dtype=np.float32)


def _loss(mask: Any, logits: Any) -> Any:
    """Return the cross-entropy plus one minus the soft Dice coefficient."""
    pixels = (1, 2, 3)
    found = ops.sigmoid(logits)
    dice = 2 * ops.sum(found * mask, pixels) / (ops.sum(found + mask, pixels) + 1)
    return ops.mean(ops.binary_crossentropy(mask, logits, from_logits=True), pixels) + 1 - dice
