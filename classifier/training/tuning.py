"""The default recipe's training: VGG16's later blocks and the head, on the lungs alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator
from numpy.typing import NDArray

from classifier.imaging.lungs import Outline
from classifier.imaging.preprocessing import Channels, network_input
from classifier.labels import LABELS, NORMAL
from classifier.network.keras_networks import dense_layers, has_gpu, trained_weights, vgg16
from classifier.network.vgg import CONVOLUTIONS, MAP_SHAPE, Weights
from classifier.training.augmentation import another_look, random_affine, warp
from classifier.training.examples import Example
from classifier.training.fitting import Batch, History, fit, in_parallel, random_batches, warm_cosine
from classifier.training.recipes import LungRecipe

Outlined = tuple[Example, Outline]

# A source teaches normal against abnormal in full only if each side has this share of its films.
TWO_SIDED_SHARE = 0.05
LABEL_SMOOTHING = 0.02
HEAD_START_FILMS = 1024
HEAD_START_STEPS = 200


def sampling_shares(examples: Sequence[Example], recipe: LungRecipe) -> NDArray[np.float64]:
    """Each source's films of each class are drawn in proportion to the square root of their number."""
    sizes = Counter((each.source, each.label) for each in examples)
    shares = np.array([sizes[each.source, each.label] ** -0.5 for each in examples])
    shares[[each.source in recipe.noisy_sources for each in examples]] *= recipe.noisy_weight
    return shares / shares.sum()


def targets(examples: Sequence[Example], recipe: LungRecipe) -> NDArray[np.float32]:
    """For each film: its class, the weight of the first decision, and the weight of consistency."""
    films = Counter(each.source for each in examples)
    normals = Counter(each.source for each in examples if each.label == NORMAL)
    two_sided = {
        name for name, n in films.items() if TWO_SIDED_SHARE <= normals[name] / n <= 1 - TWO_SIDED_SHARE
    }

    def first_weight(example: Example) -> float:
        # In a source of only abnormal films, its look predicts "abnormal" as well as its lungs do.
        is_sound = example.source in two_sided or example.label == NORMAL or not two_sided
        return 1 if is_sound else recipe.one_sided_weight

    rows = [(LABELS.index(each.label), first_weight(each), recipe.consistency) for each in examples]
    return np.array(rows, np.float32)


def two_stage_loss(target: Any, logits: Any) -> Any:
    """Normal against abnormal, then the kind of pneumonia; and the disagreement of a film's two looks.

    With weights of 1 and no consistency this is the usual cross-entropy. A batch lists its films'
    first looks and then their second looks in reverse.
    """
    label, first_weight, consistency = target[:, 0], target[:, 1], target[:, 2]
    abnormal, covid19 = ops.cast(label > 0, "float32"), ops.cast(label > 1, "float32")

    def decision(truth: Any, log_odds: Any) -> Any:
        smoothed = truth * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / 2
        return ops.binary_crossentropy(smoothed, log_odds, from_logits=True)

    first = decision(abnormal, ops.logsumexp(logits[:, 1:], axis=1) - logits[:, 0])
    second = decision(covid19, logits[:, 2] - logits[:, 1])
    logs = ops.log_softmax(logits)
    divergence = (
        ops.sum((ops.exp(logs) - ops.flip(ops.exp(logs), 0)) * (logs - ops.flip(logs, 0)), axis=1) / 2
    )
    return first_weight * first + abnormal * second + consistency * divergence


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
    train: Sequence[Outlined], val: Sequence[Outlined], recipe: LungRecipe, imagenet: Weights
) -> tuple[Weights, Weights, History]:
    """The tuned convolutions, the head, and the learning curves."""
    keras.utils.set_random_seed(recipe.seed)
    trunk = vgg16(imagenet, "mixed_bfloat16" if has_gpu() else "float32")
    for layer in CONVOLUTIONS:
        trunk.get_layer(layer.name).trainable = layer.block >= recipe.first_tuned_block
    features = keras.Model(trunk.input, keras.layers.GlobalAveragePooling2D()(trunk.output))
    head = dense_layers(MAP_SHAPE[-1], recipe.dropout)
    model = keras.Model(features.input, head(features.output))

    examples = [example for example, _ in train]
    shares, goals = sampling_shares(examples, recipe), targets(examples, recipe)
    # A small data set gets small batches, and so still enough steps.
    batch_size = int(np.clip(len(train) // 16, 2, recipe.batch_size))
    steps = ceil(len(train) / batch_size)

    def batch(rng: Generator) -> Batch:
        chosen = rng.choice(len(train), batch_size, p=shares)
        twice = np.concatenate([chosen, chosen[::-1]])
        return np.stack([augmented_input(train[index], rng) for index in twice]), goals[twice]

    _start_head(head, features, batch, min(steps, HEAD_START_FILMS // batch_size), recipe.seed)
    rate = warm_cosine(recipe.learning_rate * batch_size / recipe.batch_size, recipe.epochs * steps)
    model.compile(keras.optimizers.Adam(rate, global_clipnorm=1.0), two_stage_loss, metrics=[accuracy])
    val_inputs = in_parallel(
        lambda film: network_input(film[0].picture, "lungs", film[1]), val, "Preparing val"
    )
    val_goals = np.array([(LABELS.index(example.label), 1, 0) for example, _ in val], np.float32)
    history = fit(
        model,
        random_batches(batch, recipe.seed),
        "Tuning VGG16",
        recipe.epochs,
        steps,
        validation_data=(np.stack(val_inputs), val_goals),
        validation_batch_size=2 * batch_size,
    )
    return trained_weights(trunk), trained_weights(head), history


def _start_head(
    head: keras.Model, features: keras.Model, batch: Callable[[Generator], Batch], count: int, seed: int
) -> None:
    """Fit the head alone first: a random head's gradients would spoil ImageNet's filters."""
    source = random_batches(batch, seed + 1)
    cached = [(features.predict_on_batch(x), y) for _, (x, y) in zip(range(count), source, strict=False)]
    head.compile(keras.optimizers.Adam(1e-3), two_stage_loss)
    for step in range(HEAD_START_STEPS):
        head.train_on_batch(*cached[step % count])
