"""Trains every network that a recipe needs, and writes them as a bundle that is not yet calibrated."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import keras
import numpy as np

from classifier.imaging.lungs import Outline
from classifier.imaging.preprocessing import network_input
from classifier.labels import LABELS
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.cpu_engines import quantisation
from classifier.network.engines import load_engine
from classifier.network.head import Calibration
from classifier.network.keras_networks import has_gpu
from classifier.network.small_networks import Segmenter
from classifier.network.vgg import Weights
from classifier.training.corpus import Corpus
from classifier.training.examples import Example, in_split
from classifier.training.fitting import in_parallel
from classifier.training.fixed_blocks import FixedBlocks
from classifier.training.gate import fit_gate, threshold
from classifier.training.paper import fit_paper_head
from classifier.training.recipes import LungRecipe, PaperRecipe, Recipe
from classifier.training.segmenter import fit_segmenter
from classifier.training.tuning import tune

FEWEST_MASKS = 200
QUANTISATION_FILMS = 32

Trained = tuple[dict[str, Weights], dict[str, Any], dict[str, Any]]
"""The networks, their entries in the manifest, and their entries in its "training"."""


def train_networks(corpus: Corpus, name: str, recipe: Recipe, imagenet: Weights, out: Path) -> Bundle:
    if isinstance(recipe, PaperRecipe):
        networks, entries, record = _paper(corpus, recipe, imagenet)
    else:
        networks, entries, record = _lungs(corpus, recipe, imagenet)
    films = Counter((each.source, each.label) for each in corpus.usable("train"))
    sources = sorted({source for source, _ in films})
    manifest = {
        "recipe": name,
        "created": datetime.now(UTC).date().isoformat(),
        "preprocessing": recipe.preprocessing,
        **entries,
        "calibration": asdict(Calibration()),
        "training": {
            "data": corpus.name,
            "films": {source: {label: films[source, label] for label in LABELS} for source in sources},
            "val_films": len(corpus.usable("val")),
            "settings": asdict(recipe),
            "platform": {"keras": keras.__version__, "backend": keras.backend.backend(), "gpu": has_gpu()},
            **record,
        },
    }
    return Bundle.write(out, manifest, networks)


def outlined(examples: Sequence[Example], segmenter: Weights) -> list[tuple[Example, Outline]]:
    trace = Segmenter(segmenter).outline
    return in_parallel(lambda example: (example, trace(example.picture)), examples, "Outlining lungs")


def _paper(corpus: Corpus, recipe: PaperRecipe, imagenet: Weights) -> Trained:
    train = corpus.usable("train")
    typical = [network_input(train[at].picture, recipe.preprocessing) for at in _typical(len(train))]
    int8 = quantisation(imagenet, typical)
    engine = load_engine(imagenet, int8, "auto")
    head, history = fit_paper_head(train, corpus.usable("val"), recipe, engine)
    return {"head": head}, {"gate": None, "int8": int8}, {"history": history}


def _lungs(corpus: Corpus, recipe: LungRecipe, imagenet: Weights) -> Trained:
    """Data without lung masks or unsuitable films borrow the default bundle's segmenter or gate."""
    train, val = corpus.usable("train"), corpus.usable("val")
    borrowed = {}
    masked = [(each.picture, each.lung_mask) for each in train if each.lung_mask is not None]
    if len(masked) >= FEWEST_MASKS:
        segmenter = fit_segmenter(masked, recipe.seed)
    else:
        default = Bundle.open(DEFAULT_BUNDLE)
        segmenter, borrowed["segmenter"] = default.weights("segmenter"), default.version
    if corpus.unsuitable:
        gate = fit_gate(corpus.chests("train"), in_split(corpus.unsuitable, "train"), recipe.seed)
        gate_entry = {"hold_below": threshold(gate, corpus.chests("val"))}
    else:
        default = Bundle.open(DEFAULT_BUNDLE)
        gate, gate_entry, borrowed["gate"] = (
            default.weights("gate"),
            default.manifest["gate"],
            default.version,
        )

    films = outlined(train, segmenter)
    typical = [network_input(films[at][0].picture, "lungs", films[at][1]) for at in _typical(len(films))]
    tuned, head, history = tune(
        films, outlined(val, segmenter), recipe, imagenet, FixedBlocks(imagenet, typical)
    )
    # The int8 reference must come from the weights as the bundle will give them back.
    tuned = {name: tensor.astype(np.float16).astype(np.float32) for name, tensor in tuned.items()}
    return (
        {"vgg16": tuned, "head": head, "segmenter": segmenter, "gate": gate},
        {"gate": gate_entry, "int8": quantisation(imagenet | tuned, typical)},
        {"history": history, "borrowed": borrowed},
    )


def _typical(films: int) -> list[int]:
    return np.random.default_rng(0).permutation(films)[:QUANTISATION_FILMS].tolist()
