"""The training pipeline, which trains, calibrates and measures a bundle from labelled images."""

from collections.abc import Sequence
from dataclasses import asdict
from math import ceil
from pathlib import Path
from typing import cast

import numpy as np
from more_itertools import map_reduce
from numpy.typing import NDArray
from tqdm import tqdm

from classifier.imaging import lungs
from classifier.labels import LABELS
from classifier.network.bundle import Bundle
from classifier.network.familiarity import Familiarity, fit_familiarity, summary_of
from classifier.network.head import Head
from classifier.network.imagenet import read_imagenet
from classifier.network.results import Score
from classifier.network.scoring import Scorer
from classifier.network.vgg import Floats
from classifier.training.calibration import OTHER_DISEASE, HeldOut, fit_calibration
from classifier.training.corpus import Corpus
from classifier.training.examples import Example
from classifier.training.learning_curves import draw_learning_curves
from classifier.training.measuring import measure, measure_start
from classifier.training.networks import Run, train_networks
from classifier.training.realistic_mix import mix_weights
from classifier.training.recipes import LungRecipe, Recipe
from classifier.training.targets import is_used, is_verified

CURVES = "learning-curves.png"
FILMS_A_LOOK = 150


def train(corpus: Corpus, run: Run, imagenet: Path, out: Path) -> Bundle:
    """Train, calibrate and measure a model, and write it to `out`.

    `corpus` must have passed `check_trainable`.
    """
    bundle = train_networks(corpus, run, read_imagenet(imagenet), out)
    draw_learning_curves({run.name: bundle.manifest["training"]["history"]}, out / CURVES)
    bundle = calibrate(bundle, corpus, run.recipe, imagenet)
    results = measure(Scorer.load(bundle, imagenet), corpus)
    if run.start:
        results["start"] = measure_start(Scorer.load(run.start, imagenet), corpus, bundle)
    learnt = {each.fingerprint for each in corpus.chests("train")}
    return bundle.amend(results=results, fingerprints=sorted(learnt))


def calibrate(bundle: Bundle, corpus: Corpus, recipe: Recipe, imagenet: Path) -> Bundle:
    """Calibrate on `val` with the CPU workers' engine, so that the thresholds allow for its rounding."""
    scorer = Scorer.load(bundle, imagenet)
    if not isinstance(recipe, LungRecipe):  # The paper has no calibration, so fit only a temperature.
        val = corpus.usable("val")
        logits, _, doubted = _measured(scorer, val, "Calibrating")
        films = _held_out(val, logits, np.ones(len(val)), doubted)
        return bundle.amend(calibration=asdict(fit_calibration(films, with_bias=False)))

    val = [each for each in corpus.chests("val") if is_used(each, recipe)]
    logits, summaries, doubted = _measured(scorer, val, "Calibrating")
    typical = _some_of_each_look(corpus.chests("train"))
    looks = np.array([f"{each.source} {each.label}" for each in typical])
    familiarity = fit_familiarity(_measured(scorer, typical, "Describing the sources")[1], looks, summaries)
    doubted |= Familiarity(familiarity).strangeness(summaries) > 1
    # Calibrate on adults if they cover every class. Children's images are easier, and would dominate the
    # thresholds if they made up most of `val`.
    adults = [at for at, each in enumerate(val) if each.age_group != "child"]
    chosen = adults if {val[at].label for at in adults} >= {*LABELS} else list(range(len(val)))
    judges = [val[at] for at in chosen]
    weights = mix_weights(judges, recipe.noisy_sources)
    if not weights.any():
        weights = np.array([is_verified(each, recipe.noisy_sources) for each in judges], float)
    films = _held_out(judges, logits[chosen], weights, doubted[chosen])
    manifest = bundle.manifest | {"calibration": asdict(fit_calibration(films, with_bias=True))}
    return Bundle.write(bundle.folder, manifest, bundle.networks() | {"familiarity": familiarity})


def _measured(
    scorer: Scorer, examples: Sequence[Example], title: str
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Return each image's logits, its mean filter responses, and whether its lung outline is implausible."""
    head, rows = Head(scorer.bundle.weights("head")), []
    for example in tqdm(examples, desc=title, unit=" images"):
        score = cast(Score, scorer.score([example.film(released=True)])[0])
        implausible = bool(scorer.segmenter and lungs.implausibility(score.outline))
        rows.append((head.logits(score.features), summary_of(score.features), implausible))
    logits, summaries, doubted = map(np.array, zip(*rows, strict=True))
    return logits, summaries, doubted


def _held_out(
    examples: Sequence[Example], logits: Floats, weights: NDArray[np.float64], doubted: NDArray[np.bool_]
) -> HeldOut:
    labels = [LABELS.index(each.label) if each.label in LABELS else OTHER_DISEASE for each in examples]
    sources = np.array([each.source for each in examples])
    return HeldOut(logits, np.array(labels), weights, doubted, sources)


def _some_of_each_look(examples: Sequence[Example]) -> list[Example]:
    looks = map_reduce(examples, lambda each: (each.source, each.label))
    return [each for films in looks.values() for each in films[:: ceil(len(films) / FILMS_A_LOOK)]]
