"""From labelled films to a finished bundle: train, calibrate, measure."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from classifier.imaging import lungs
from classifier.imaging.fingerprint import fingerprint
from classifier.labels import LABELS
from classifier.network.bundle import Bundle
from classifier.network.head import Head
from classifier.network.imagenet import read_imagenet
from classifier.network.results import Score
from classifier.network.scoring import Scorer
from classifier.training.calibration import fit_calibration
from classifier.training.corpus import Corpus
from classifier.training.learning_curves import draw_learning_curves
from classifier.training.measuring import measure
from classifier.training.networks import train_networks
from classifier.training.recipes import LungRecipe, Recipe

CURVES = "learning-curves.png"


def train(corpus: Corpus, name: str, recipe: Recipe, imagenet: Path, out: Path) -> Bundle:
    """`corpus` must have passed `check_trainable`."""
    bundle = train_networks(corpus, name, recipe, read_imagenet(imagenet), out)
    draw_learning_curves({name: bundle.manifest["training"]["history"]}, out / CURVES)
    # The paper has no calibration, so its recipes get only a temperature, which changes no label.
    bundle = calibrate(bundle, corpus, imagenet, with_bias=isinstance(recipe, LungRecipe))
    fingerprints = sorted({fingerprint(each.picture) for each in corpus.usable("train")})
    return bundle.amend(results=measure(Scorer.load(bundle, imagenet), corpus), fingerprints=fingerprints)


def calibrate(bundle: Bundle, corpus: Corpus, imagenet: Path, with_bias: bool) -> Bundle:
    """On `val`, and on the CPU workers' engine, whose rounding the thresholds then allow for."""
    scorer, head = Scorer.load(bundle, imagenet), Head(bundle.weights("head"))
    val = corpus.usable("val")
    logits, doubted = [], []
    for example in tqdm(val, desc="Calibrating", unit=" films"):
        (score,) = scorer.score([example.film(released=True)])
        assert isinstance(score, Score)
        logits.append(head.logits(score.features))
        doubted.append(bool(scorer.segmenter and lungs.implausibility(score.outline)))
    labels = np.array([LABELS.index(example.label) for example in val])
    return bundle.amend(
        calibration=asdict(fit_calibration(np.array(logits), labels, np.array(doubted), with_bias))
    )
