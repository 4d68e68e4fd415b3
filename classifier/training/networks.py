"""Trains every network that a recipe needs, and writes them as a bundle that is not yet calibrated."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import keras
import numpy as np
from safetensors.numpy import load_file, save_file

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
from classifier.training.targets import is_used
from classifier.training.tuning import tune

FEWEST_MASKS = 200
QUANTISATION_FILMS = 32

Trained = tuple[dict[str, Weights], dict[str, Any], dict[str, Any]]
"""The trained networks, their top-level manifest entries, and their entries under the manifest's "training".
"""


@dataclass(frozen=True)
class Run:
    name: str
    recipe: Recipe
    cache: Path
    """The folder for cached features, and for the checkpoints from which an interrupted run resumes."""
    start: Bundle | None = None
    """A bundle to continue from. Its tuned blocks and head are trained further, and its segmenter is kept."""
    keep_gate: bool = False
    """Whether to keep the gate of `start` even if the corpus has images from which to train one."""


def train_networks(corpus: Corpus, run: Run, imagenet: Weights, out: Path) -> Bundle:
    name, recipe, taught = run.name, run.recipe, corpus.usable("train")
    if isinstance(recipe, PaperRecipe):
        networks, entries, record = _paper(corpus, recipe, imagenet)
    else:
        networks, entries, record = _lungs(corpus, run, recipe, imagenet)
        taught = [each for each in taught if is_used(each, recipe)]
    films = Counter((each.source, each.label) for each in taught)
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


def _lungs(corpus: Corpus, run: Run, recipe: LungRecipe, imagenet: Weights) -> Trained:
    """Train the networks of the `lungs` recipe.

    Without enough lung masks or any unsuitable images, the segmenter or the gate is copied from the starting
    bundle, or else from the shipped one.
    """
    chests, lender = corpus.chests("train"), run.start or Bundle.open(DEFAULT_BUNDLE)
    checkpoints = run.cache / _name_of(corpus, run)
    checkpoints.mkdir(parents=True, exist_ok=True)
    borrowed = {}
    masked = [(each.picture, each.lung_mask) for each in chests if each.lung_mask is not None]
    if len(masked) >= FEWEST_MASKS and not run.start:
        segmenter = _once(checkpoints / "segmenter", lambda: fit_segmenter(masked, recipe.seed))
    else:
        segmenter, borrowed["segmenter"] = lender.weights("segmenter"), lender.version
    if not run.keep_gate and (unsuitable := in_split(corpus.unsuitable, "train")):
        gate = _once(checkpoints / "gate", lambda: fit_gate(chests, unsuitable, recipe.seed))
        gate_entry = {"hold_below": threshold(gate, corpus.chests("val"))}
    else:
        gate, gate_entry, borrowed["gate"] = lender.weights("gate"), lender.manifest["gate"], lender.version

    films, val = outlined(chests, segmenter), outlined(corpus.chests("val"), segmenter)
    typical = [network_input(films[at][0].picture, "lungs", films[at][1]) for at in _typical(len(films))]
    films, val = ([film for film in part if is_used(film[0], recipe)] for part in (films, val))
    start = (imagenet | lender.weights("vgg16"), lender.weights("head")) if run.start else (imagenet, {})
    fixed = FixedBlocks(imagenet, typical, run.cache)
    tuned, head, history = tune(films, val, recipe, start, fixed, checkpoints)
    # Round to float16 first, because the int8 reference output must match the weights that the bundle stores.
    tuned = {name: tensor.astype(np.float16).astype(np.float32) for name, tensor in tuned.items()}
    others = Counter(each.source for each, _ in films if each.label not in LABELS)
    return (
        {"vgg16": tuned, "head": head, "segmenter": segmenter, "gate": gate},
        {"gate": gate_entry, "int8": quantisation(imagenet | tuned, typical)},
        {
            "history": history,
            "borrowed": borrowed,
            "other_diseases": dict(others),
            "start": run.start and run.start.version,
        },
    )


def _name_of(corpus: Corpus, run: Run) -> str:
    """Return a checkpoint folder name that is unique to the recipe, the starting bundle and the images."""
    films = [*corpus.chests("train"), *corpus.chests("val"), *corpus.unsuitable]
    described = [(each.fingerprint, each.label, each.split, each.source, each.age_group) for each in films]
    return hashlib.sha256(
        repr((run.recipe, run.start and run.start.checksum, described)).encode()
    ).hexdigest()


def _once(file: Path, fit: Callable[[], Weights]) -> Weights:
    if not file.exists():
        save_file({name: np.ascontiguousarray(tensor) for name, tensor in fit().items()}, f"{file}.draft")
        Path(f"{file}.draft").replace(file)
    return load_file(file)


def _typical(films: int) -> list[int]:
    return np.random.default_rng(0).permutation(films)[:QUANTISATION_FILMS].tolist()
