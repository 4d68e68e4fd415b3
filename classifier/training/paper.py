"""The training method of Heidari et al. 2020: a dense head on cached features from a frozen VGG16."""

from collections.abc import Iterator, Sequence
from math import ceil

import keras
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from classifier.imaging.preprocessing import Channels, network_input
from classifier.labels import LABELS
from classifier.network.engines import Engine
from classifier.network.head import FLAT_FEATURES, pool
from classifier.network.keras_networks import dense_layers, trained_weights
from classifier.network.vgg import Weights
from classifier.training.augmentation import paper_augmentation
from classifier.training.examples import Example
from classifier.training.fitting import History, Minibatch, fit
from classifier.training.recipes import PaperRecipe

FILMS_AT_ONCE = 32


def class_weights(labels: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return weights that give every class the same total weight in the loss: N / (3 n) for a class of n."""
    return (len(labels) / (len(LABELS) * np.bincount(labels, minlength=len(LABELS)))).astype(np.float32)


def fit_paper_head(
    train: Sequence[Example], val: Sequence[Example], recipe: PaperRecipe, engine: Engine
) -> tuple[Weights, History]:
    rng = np.random.default_rng(recipe.seed)
    features = _features(train, recipe, recipe.views, engine, rng)
    val_features = _features(val, recipe, 1, engine, rng)[:, 0].astype(np.float32)
    labels, val_labels = (np.array([LABELS.index(each.label) for each in part]) for part in (train, val))
    weights = class_weights(labels)[labels]
    steps = ceil(len(train) / recipe.batch_size)

    def batches() -> Iterator[Minibatch]:
        while True:
            for films in np.resize(rng.permutation(len(train)), (steps, recipe.batch_size)):
                views = rng.integers(recipe.views, size=len(films))
                yield features[films, views].astype(np.float32), labels[films], weights[films]

    keras.utils.set_random_seed(recipe.seed)
    head = dense_layers(FLAT_FEATURES)
    head.compile(
        keras.optimizers.Adam(recipe.learning_rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        jit_compile=True,  # Fuses Adam's passes over six million weights, which halves a CPU's time.
    )
    history = fit(
        head,
        batches(),
        "Training the head",
        recipe.epochs,
        steps,
        validation_data=(val_features, val_labels),
        validation_batch_size=256,
        callbacks=[
            keras.callbacks.ReduceLROnPlateau(factor=0.8, patience=5),
            keras.callbacks.EarlyStopping(patience=recipe.patience, restore_best_weights=True),
        ],
    )
    return trained_weights(head), history


def _features(
    examples: Sequence[Example], recipe: PaperRecipe, views: int, engine: Engine, rng: np.random.Generator
) -> NDArray[np.float16]:
    def versions(example: Example) -> list[Channels]:
        channels = network_input(example.picture, recipe.preprocessing)
        return [channels, *(paper_augmentation(channels, rng) for _ in range(views - 1))]

    features = np.empty((len(examples), views, FLAT_FEATURES), np.float16)
    with tqdm(desc="Computing features", total=len(examples), unit=" images") as progress:
        for start in range(0, len(examples), FILMS_AT_ONCE):
            chunk = examples[start : start + FILMS_AT_ONCE]
            maps = engine.maps([version for example in chunk for version in versions(example)])
            pooled = [pool(each) for each in maps]
            features[start : start + len(chunk)] = np.reshape(pooled, (len(chunk), views, FLAT_FEATURES))
            progress.update(len(chunk))
    return features
