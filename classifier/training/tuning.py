"""The default recipe's training: VGG16's fifth block and the head, on the lungs alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator
from numpy.typing import NDArray

from classifier.imaging.lungs import Outline
from classifier.imaging.preprocessing import Channels, network_input
from classifier.labels import LABELS
from classifier.network.keras_networks import dense_layers, fifth_block, trained_weights
from classifier.network.vgg import Weights
from classifier.training.augmentation import another_look, random_affine, warp
from classifier.training.examples import Example
from classifier.training.fitting import Batch, History, fit, warm_cosine
from classifier.training.fixed_blocks import FixedBlocks
from classifier.training.recipes import LungRecipe

Outlined = tuple[Example, Outline]

LABEL_SMOOTHING = 0.02
MOST_VIEWS = 8
HEAD_STEPS = 600
HEAD_BATCH_SIZE = 64
HEAD_RATE = 3e-4


def sampling_shares(examples: Sequence[Example], recipe: LungRecipe) -> NDArray[np.float64]:
    """Each source's films of each class are drawn in proportion to the square root of their number."""
    sizes = Counter((each.source, each.label) for each in examples)
    shares = np.array([sizes[each.source, each.label] ** -0.5 for each in examples])
    shares[[each.source in recipe.noisy_sources for each in examples]] *= recipe.noisy_weight
    return shares / shares.sum()


def consistent_loss(target: Any, logits: Any) -> Any:
    """Cross-entropy, plus the symmetric divergence between the results for a film's two looks.

    A target is a class and that divergence's weight. A batch lists its films' first looks, and then
    their second looks in reverse.
    """
    truth = ops.one_hot(ops.cast(target[:, 0], "int32"), len(LABELS))
    smoothed = truth * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / len(LABELS)
    logs = ops.log_softmax(logits)
    other = ops.flip(logs, 0)
    divergence = ops.sum((ops.exp(logs) - ops.exp(other)) * (logs - other), axis=1) / 2
    return target[:, 1] * divergence - ops.sum(smoothed * logs, axis=1)


def accuracy(target: Any, logits: Any) -> Any:
    return ops.cast(ops.cast(ops.argmax(logits, axis=1), "float32") == target[:, 0], "float32")


def augmented_input(film: Outlined, rng: Generator) -> Channels:
    example, outline = film
    affine = random_affine(rng, degrees=8, zoom=0.05, shift=0.01, shear=0.05)
    picture = warp(example.picture, affine)
    if rng.random() < 0.85:
        picture = another_look(picture, rng)
    moved = []
    for lung in map(np.asarray, outline):
        centre = lung.mean(axis=0)
        # As the segmenter errs: each lung is a little too large or small, and a little off.
        jittered = (lung - centre) * rng.uniform(0.94, 1.07, 2) + centre + rng.uniform(-0.012, 0.012, 2)
        moved.append(np.clip(jittered @ affine[:, :2].T + affine[:, 2], 0, 1))
    return network_input(picture, "lungs", moved)


def tune(
    train: Sequence[Outlined],
    val: Sequence[Outlined],
    recipe: LungRecipe,
    imagenet: Weights,
    fixed: FixedBlocks,
) -> tuple[Weights, Weights, History]:
    """The tuned fifth block, the head, and the learning curves."""
    examples = [example for example, _ in train]
    shares = sampling_shares(examples, recipe)
    goals = np.array([(LABELS.index(each.label), recipe.consistency) for each in examples], np.float32)
    # A film that is drawn more often gets more views, so that none is learnt by heart.
    views = np.clip(np.rint(shares * len(train) * recipe.views), 2, MOST_VIEWS).astype(int)
    owners, first_views = np.repeat(np.arange(len(train)), views), views.cumsum() - views
    cached = fixed.outputs(
        lambda at: augmented_input(train[owners[at]], np.random.default_rng([recipe.seed, at])),
        len(owners),
        "Computing features",
    )
    val_cached = fixed.outputs(
        lambda at: network_input(val[at][0].picture, "lungs", val[at][1]),
        len(val),
        "Computing features of val",
    )

    def batches(inputs: NDArray[Any], size: int, seed: int) -> Iterator[Batch]:
        rng = np.random.default_rng([recipe.seed, seed])
        while True:
            films = rng.choice(len(train), size, p=shares)
            one = rng.integers(views[films])
            another = (one + rng.integers(1, views[films])) % views[films]
            twice = np.concatenate([films, films[::-1]])
            yield inputs[first_views[twice] + np.concatenate([one, another[::-1]])], goals[twice]

    keras.utils.set_random_seed(recipe.seed)
    block = fifth_block(imagenet, fixed.step, "mixed_bfloat16" if recipe.bfloat16 else "float32")
    head = dense_layers(dropout=recipe.dropout)
    # The head learns alone first, since a random head's gradients would spoil ImageNet's filters.
    features = fixed.untuned_features(cached)
    steps = min(HEAD_STEPS, 4 * len(train))
    head.compile(keras.optimizers.Adam(warm_cosine(HEAD_RATE, steps)), consistent_loss)
    fit(head, batches(features, min(HEAD_BATCH_SIZE, len(train)), seed=1), "Training the head", 1, steps)

    batch_size = min(recipe.batch_size, len(train))
    steps = ceil(min(len(train), recipe.films_an_epoch) / batch_size)
    model = keras.Sequential([block, head])
    rate = warm_cosine(recipe.learning_rate, recipe.epochs * steps)
    model.compile(keras.optimizers.Adam(rate), consistent_loss, metrics=[accuracy])
    val_goals = np.array([(LABELS.index(example.label), 0) for example, _ in val], np.float32)
    history = fit(
        model,
        batches(cached, batch_size, seed=2),
        "Tuning the fifth block",
        recipe.epochs,
        steps,
        validation_data=(val_cached, val_goals),
    )
    return trained_weights(block), trained_weights(head), history
