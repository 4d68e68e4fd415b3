"""The default recipe's training: VGG16's last two blocks and the head, on the lungs alone."""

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

from classifier.imaging.lungs import Outline
from classifier.imaging.preprocessing import Channels, network_input
from classifier.labels import NORMAL
from classifier.network.head import ZONED_FEATURES
from classifier.network.keras_networks import dense_layers, later_blocks, set_weights, trained_weights
from classifier.network.vgg import Weights
from classifier.training.augmentation import another_look, random_affine, warp
from classifier.training.examples import Example
from classifier.training.fitting import History, Minibatch, fit, random_batches, warm_cosine
from classifier.training.fixed_blocks import FIXED, OUTPUT_SHAPE, FixedBlocks
from classifier.training.recipes import LungRecipe
from classifier.training.styles import Maps, Styles
from classifier.training.targets import FilmTargets, is_sound, sampling_shares, targets_of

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
    """For each question, its cross-entropy and the divergence between a film's two looks.

    A batch lists its films' first looks, and then their second looks in reverse.
    """
    target = FilmTargets(*ops.unstack(targets, axis=1))

    def question(truth: Any, weight: Any, log_odds: Any, paired: Any) -> Any:
        smoothed = truth * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / 2
        other = ops.flip(log_odds, 0)
        divergence = (ops.sigmoid(log_odds) - ops.sigmoid(other)) * (log_odds - other) / 2
        fitted = ops.binary_crossentropy(smoothed, log_odds, from_logits=True)
        return weight * fitted + paired * target.consistency * divergence

    abnormal, covid19 = _log_odds(logits)
    both_teach_kind = ops.minimum(target.covid19_weight, ops.flip(target.covid19_weight, 0))
    return question(target.abnormal, target.abnormal_weight, abnormal, 1) + question(
        target.covid19, target.covid19_weight, covid19, both_teach_kind
    )


def accuracy(targets: Any, logits: Any) -> Any:
    target = FilmTargets(*ops.unstack(targets, axis=1))
    abnormal, covid19 = (ops.cast(each > 0, "float32") for each in _log_odds(logits))
    wrong = ops.maximum(
        target.abnormal_weight * ops.abs(abnormal - target.abnormal),
        target.abnormal * ops.abs(covid19 - target.covid19),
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
        # As the segmenter errs: each lung is a little too large or small, and a little off.
        jittered = (lung - centre) * rng.uniform(0.94, 1.07, 2) + centre + rng.uniform(-0.012, 0.012, 2)
        moved.append(np.clip(jittered @ affine[:, :2].T + affine[:, 2], 0, 1))
    return network_input(picture, "lungs", moved)


def view_of(film: Outlined, view: int, seed: int, fixed: FixedBlocks) -> Maps:
    """View 0 is the film as it is served, and the rest are augmented."""
    example, outline = film
    key = example.picture.tobytes() + json.dumps([outline, view, view and seed]).encode()
    if view == 0:
        return fixed.output(key, lambda: network_input(example.picture, "lungs", outline))
    return fixed.output(key, lambda: augmented_input(film, np.random.default_rng(zlib.crc32(key))))


class Pairs:
    """Batches of training films, each in two looks."""

    def __init__(self, films: Sequence[Outlined], recipe: LungRecipe, fixed: FixedBlocks) -> None:
        self._films, self._recipe, self._fixed = films, recipe, fixed
        examples = [example for example, _ in films]
        self._shares = sampling_shares(examples, recipe)
        # A film that is drawn more often gets more views, so that none is learnt by heart.
        self._views = np.clip(np.rint(self._shares * len(films) * recipe.views), 2, MOST_VIEWS).astype(int)
        self._styles = Styles(examples, lambda at: view_of(films[at], 0, recipe.seed, fixed))

    def batch(self, rng: Generator) -> Minibatch:
        chosen = rng.choice(len(self._films), self._recipe.batch_size, p=self._shares)
        first, second = zip(*(self._looks(at, rng) for at in chosen), strict=True)
        maps, targets = zip(*first, *reversed(second), strict=True)
        return np.stack(maps), np.array(targets, np.float32)

    def _looks(self, at: int, rng: Generator) -> list[tuple[Maps, FilmTargets]]:
        film, recipe = self._films[at], self._recipe
        example = film[0]
        views = rng.choice(self._views[at], 2, replace=False).tolist()
        one, another = (view_of(film, view, recipe.seed, self._fixed) for view in views)
        target = other_target = targets_of(example, recipe)
        if rng.random() < recipe.restyled:
            another = self._styles.restyled(another, example.source, rng)
            # No source tells a COVID-19 film's style from its disease, so restyled it has no known kind.
            other_target = target if example.label == NORMAL else target._replace(covid19_weight=0)
        return [(one, target), (another, other_target)]


def tune(
    train: Sequence[Outlined],
    val: Sequence[Outlined],
    recipe: LungRecipe,
    start: tuple[Weights, Weights],
    fixed: FixedBlocks,
    checkpoints: Path,
) -> tuple[Weights, Weights, History]:
    """The tuned blocks, the head, and the learning curves.

    `start` is VGG16's weights and a head's, if there is one. A run goes on from its last checkpoint.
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

    judged = [film for film in val if is_sound(film[0], recipe)]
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
    """The head learns alone first, since a random head's gradients would spoil ImageNet's filters."""
    features = [(blocks.predict_on_batch(maps), targets) for maps, targets in batches]
    steps = HEAD_PASSES * len(features)
    # A model of its own over the same layers, so that this optimiser stays out of the checkpoints.
    head_only = keras.Sequential([head])
    head_only.compile(keras.optimizers.Adam(warm_cosine(HEAD_RATE, steps)), two_step_loss)
    fit(head_only, cycle(features), "Training the head", 1, steps)
