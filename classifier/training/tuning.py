"""The default recipe's training: VGG16's last two blocks and the head, on the lungs alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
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
from classifier.network.head import ZONED_FEATURES
from classifier.network.keras_networks import dense_layers, later_blocks, trained_weights
from classifier.network.vgg import Weights
from classifier.training.augmentation import another_look, random_affine, warp
from classifier.training.examples import Example
from classifier.training.fitting import History, Minibatch, fit, warm_cosine
from classifier.training.fixed_blocks import FIXED, OUTPUT_SHAPE, FixedBlocks
from classifier.training.recipes import LungRecipe

Outlined = tuple[Example, Outline]

LABEL_SMOOTHING = 0.02
MOST_VIEWS = 12
HEAD_BATCHES = 150
HEAD_PASSES = 4
HEAD_RATE = 3e-4


def sampling_shares(examples: Sequence[Example], recipe: LungRecipe) -> NDArray[np.float64]:
    """Each source's films of each class are drawn in proportion to the square root of their number."""
    sizes = Counter((each.source, each.label) for each in examples)
    shares = np.array([sizes[each.source, each.label] ** -0.5 for each in examples])
    shares[[each.source in recipe.noisy_sources for each in examples]] *= recipe.noisy_weight
    return shares / shares.sum()


def consistent_loss(target: Any, logits: Any) -> Any:
    """Normal against abnormal, then the kind of pneumonia, and the divergence between a film's two looks.

    A target is a class and that divergence's weight. A batch lists its films' first looks, and then
    their second looks in reverse.
    """

    def decision(truth: Any, log_odds: Any) -> Any:
        smoothed = truth * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / 2
        return ops.binary_crossentropy(smoothed, log_odds, from_logits=True)

    abnormal, covid19 = ops.cast(target[:, 0] > 0, "float32"), ops.cast(target[:, 0] > 1, "float32")
    first = decision(abnormal, ops.logsumexp(logits[:, 1:], axis=1) - logits[:, 0])
    second = decision(covid19, logits[:, 2] - logits[:, 1])
    logs = ops.log_softmax(logits)
    other = ops.flip(logs, 0)
    divergence = ops.sum((ops.exp(logs) - ops.exp(other)) * (logs - other), axis=1) / 2
    return first + abnormal * second + target[:, 1] * divergence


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
    """The tuned blocks, the head, and the learning curves."""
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

    batch_size = min(recipe.batch_size, len(train))

    def batches(seed: int) -> Iterator[Minibatch]:
        rng = np.random.default_rng([recipe.seed, seed])
        while True:
            films = rng.choice(len(train), batch_size, p=shares)
            one = rng.integers(views[films])
            another = (one + rng.integers(1, views[films])) % views[films]
            twice = np.concatenate([films, films[::-1]])
            yield cached[first_views[twice] + np.concatenate([one, another[::-1]])], goals[twice]

    keras.utils.set_random_seed(recipe.seed)
    later = {name: tensor for name, tensor in imagenet.items() if not name.startswith(FIXED)}
    blocks = later_blocks(later, OUTPUT_SHAPE, fixed.step, "mixed_bfloat16" if recipe.bfloat16 else "float32")
    head = dense_layers(ZONED_FEATURES, recipe.dropout)
    _start_head(head, blocks, islice(batches(seed=1), min(HEAD_BATCHES, len(train))))

    steps = ceil(len(train) / batch_size)
    model = keras.Sequential([blocks, head])
    rate = warm_cosine(recipe.learning_rate, recipe.epochs * steps)
    model.compile(keras.optimizers.Adam(rate, global_clipnorm=1.0), consistent_loss, metrics=[accuracy])
    val_goals = np.array([(LABELS.index(example.label), 0) for example, _ in val], np.float32)
    history = fit(
        model,
        batches(seed=2),
        "Tuning VGG16",
        recipe.epochs,
        steps,
        validation_data=(val_cached, val_goals),
    )
    return trained_weights(blocks), trained_weights(head), history


def _start_head(head: keras.Model, blocks: keras.Model, batches: Iterator[Minibatch]) -> None:
    """The head learns alone first, since a random head's gradients would spoil ImageNet's filters."""
    features = [(blocks.predict_on_batch(maps), goals) for maps, goals in batches]
    steps = HEAD_PASSES * len(features)
    head.compile(keras.optimizers.Adam(warm_cosine(HEAD_RATE, steps)), consistent_loss)
    fit(head, cycle(features), "Training the head", 1, steps)
