"""Training of VGG16's last two blocks and the head on lung crops, for the default recipe."""

import json
import zlib
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from math import ceil
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator
from numpy.typing import NDArray

from classifier.imaging.lungs import Outline
from classifier.imaging.preprocessing import Channels, network_input
from classifier.network.head import ZONED_FEATURES
from classifier.network.keras_networks import dense_layers, later_blocks, set_weights, trained_weights
from classifier.network.vgg import Weights
from classifier.training.augmentation import another_look, random_affine, warp
from classifier.training.examples import Example
from classifier.training.fitting import History, Minibatch, fit, random_batches, warm_cosine
from classifier.training.fixed_blocks import FIXED, OUTPUT_SHAPE, FixedBlocks
from classifier.training.recipes import LungRecipe
from classifier.training.targets import ImageTargets, is_verified, sampling_shares, targets_of

Outlined = tuple[Example, Outline]

LABEL_SMOOTHING = 0.02
MOST_VIEWS = 16
MOST_VAL_FILMS = 400
HEAD_BATCHES = 300
HEAD_PASSES = 4
HEAD_RATE = 3e-4


def _log_odds(logits: Any) -> tuple[Any, Any]:
    return ops.logsumexp(logits[:, 1:], axis=1) - logits[:, 0], logits[:, 2] - logits[:, 1]


def two_step_loss(targets: Any, logits: Any) -> Any:
    """Return the cross-entropy plus a penalty for disagreement between each image's two views.

    Both are summed over the two outputs, pneumonia and COVID-19. A batch lists its images' first views, and
    then their second views in reverse order.
    """
    target = ImageTargets(*ops.unstack(targets, axis=1))

    def question(truth: Any, weight: Any, log_odds: Any, paired: Any) -> Any:
        smoothed = truth * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / 2
        other = ops.flip(log_odds, 0)
        divergence = (ops.sigmoid(log_odds) - ops.sigmoid(other)) * (log_odds - other) / 2
        fitted = ops.binary_crossentropy(smoothed, log_odds, from_logits=True)
        return weight * fitted + paired * target.consistency * divergence

    pneumonia, covid19 = _log_odds(logits)
    return question(target.pneumonia, target.pneumonia_weight, pneumonia, 1) + question(
        target.covid19, target.covid19_weight, covid19, target.covid19_weight
    )


def accuracy(targets: Any, logits: Any) -> Any:
    target = ImageTargets(*ops.unstack(targets, axis=1))
    pneumonia, covid19 = (ops.cast(each > 0, "float32") for each in _log_odds(logits))
    wrong = ops.maximum(
        target.pneumonia_weight * ops.abs(pneumonia - target.pneumonia),
        target.pneumonia * ops.abs(covid19 - target.covid19),
    )
    return 1 - wrong


def augmented_input(film: Outlined, rng: Generator) -> Channels:
    example, outline = film
    affine = random_affine(rng, degrees=8, zoom=0.05, shift=0.01, shear=0.05)
    picture = warp(example.picture, affine)
    if rng.random() < 0.85:
        picture = another_look(picture, rng)
    moved = []
    for lung in map(np.asarray, outline):
        centre = lung.mean(axis=0)
        # Imitate segmentation errors by slightly scaling and shifting each lung's outline.
        jittered = (lung - centre) * rng.uniform(0.94, 1.07, 2) + centre + rng.uniform(-0.012, 0.012, 2)
        moved.append(np.clip(jittered @ affine[:, :2].T + affine[:, 2], 0, 1))
    return network_input(picture, "lungs", moved)


def view_of(film: Outlined, view: int, seed: int, fixed: FixedBlocks) -> NDArray[np.uint8]:
    """Return the cached features of one view of an image. View 0 is unchanged, and the rest are augmented."""
    example, outline = film
    key = example.picture.tobytes() + json.dumps([outline, view, view and seed]).encode()
    if view == 0:
        return fixed.output(key, lambda: network_input(example.picture, "lungs", outline))
    return fixed.output(key, lambda: augmented_input(film, np.random.default_rng(zlib.crc32(key))))


class Pairs:
    """Batches of training images, each in two views."""

    def __init__(self, films: Sequence[Outlined], recipe: LungRecipe, fixed: FixedBlocks) -> None:
        self._films, self._recipe, self._fixed = films, recipe, fixed
        examples = [example for example, _ in films]
        self._shares = sampling_shares(examples, recipe)
        # An image that is sampled more often gets more views, so that the model does not memorise it.
        self._views = np.clip(np.rint(self._shares * len(films) * recipe.views), 2, MOST_VIEWS).astype(int)

    def batch(self, rng: Generator) -> Minibatch:
        recipe = self._recipe
        chosen = rng.choice(len(self._films), recipe.batch_size, p=self._shares).tolist()
        first, second = zip(
            *(rng.choice(self._views[at], 2, replace=False).tolist() for at in chosen), strict=True
        )
        films = [self._films[at] for at in chosen + chosen[::-1]]
        views = zip(films, first + second[::-1], strict=True)
        return (
            np.stack([view_of(film, view, recipe.seed, self._fixed) for film, view in views]),
            np.array([targets_of(example, recipe) for example, _ in films], np.float32),
        )


def tune(
    train: Sequence[Outlined],
    val: Sequence[Outlined],
    recipe: LungRecipe,
    start: tuple[Weights, Weights],
    fixed: FixedBlocks,
    checkpoints: Path,
) -> tuple[Weights, Weights, History]:
    """Train the last two blocks and the head, and return their weights and the training history.

    `start` holds the initial VGG16 weights and head weights. The latter may be empty. An interrupted run
    resumes from its last checkpoint.
    """
    pairs = Pairs(train, recipe, fixed)
    keras.utils.set_random_seed(recipe.seed)
    later = {name: tensor for name, tensor in start[0].items() if not name.startswith(FIXED)}
    blocks = later_blocks(later, OUTPUT_SHAPE, fixed.step, "mixed_bfloat16" if recipe.bfloat16 else "float32")
    head = dense_layers(ZONED_FEATURES, recipe.dropout)
    model = keras.Sequential([blocks, head])
    steps = ceil(min(recipe.films_an_epoch, len(train)) / recipe.batch_size)
    optimizer = keras.optimizers.Adam(
        warm_cosine(recipe.learning_rate, recipe.epochs * steps), global_clipnorm=1
    )
    model.compile(optimizer, two_step_loss, metrics=[accuracy])
    optimizer.build(model.trainable_variables)

    checkpoints.mkdir(parents=True, exist_ok=True)
    record = checkpoints / "history.json"
    history: History = json.loads(record.read_bytes()) if record.exists() else {}
    done = len(history.get("loss", []))
    if done:
        model.load_weights(checkpoints / f"{done}.weights.h5")
    elif start[1]:
        set_weights(head, start[1])
    else:
        _start_head(
            head, blocks, islice(random_batches(pairs.batch, recipe.seed), min(HEAD_BATCHES, len(train)))
        )

    judged = [film for film in val if is_verified(film[0], recipe.noisy_sources)]
    judged = judged[:: ceil(len(judged) / MOST_VAL_FILMS)]
    validation = (
        np.stack([view_of(film, 0, recipe.seed, fixed) for film in judged]),
        np.array([targets_of(example, recipe)._replace(consistency=0) for example, _ in judged], np.float32),
    )
    for epoch in range(done + 1, recipe.epochs + 1):
        batches = random_batches(pairs.batch, recipe.seed + epoch)
        title = f"Tuning VGG16, {epoch} of {recipe.epochs}"
        for name, values in fit(model, batches, title, 1, steps, validation_data=validation).items():
            history[name] = history.get(name, []) + values
        model.save_weights(checkpoints / f"{epoch}.weights.h5")
        record.write_text(json.dumps(history))
        (checkpoints / f"{epoch - 1}.weights.h5").unlink(missing_ok=True)
    return trained_weights(blocks), trained_weights(head), history


def _start_head(head: keras.Model, blocks: keras.Model, batches: Iterator[Minibatch]) -> None:
    """Train the head alone first, because a random head's gradients would damage the pretrained filters."""
    features = [(blocks.predict_on_batch(maps), targets) for maps, targets in batches]
    steps = HEAD_PASSES * len(features)
    # Wrap the head in a separate model, so that this optimiser is not saved in the checkpoints.
    head_only = keras.Sequential([head])
    head_only.compile(keras.optimizers.Adam(warm_cosine(HEAD_RATE, steps)), two_step_loss)
    fit(head_only, cycle(features), "Training the head", 1, steps)
