"""The `train --from` command, which adapts a model to a folder or manifest instead of confirmed cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from tqdm import tqdm

from classifier.labels import TRAINING_LABELS
from classifier.network.bundle import Bundle
from classifier.network.results import Score
from classifier.network.scoring import Scorer
from classifier.training.adaptation import SiteFilms, adapt
from classifier.training.corpus import Corpus
from classifier.training.examples import BadData, Example
from classifier.training.measuring import measure
from classifier.training.sufficiency import shortfall


def adapt_bundle(parent: Bundle, corpus: Corpus, imagenet: Path, out: Path) -> Bundle:
    """Adapt the parent model to a corpus, and measure the result on patients that it was not trained on.

    Both `train` and `val` are used for training, because adaptation does its own cross-validation.
    """
    chests = [*corpus.chests("train"), *corpus.chests("val")]
    examples = [each for each in chests if each.label in TRAINING_LABELS]
    if missing := shortfall([(each.label, each.patient) for each in examples]):
        raise BadData(missing)
    scorer = Scorer.load(parent, imagenet)
    scores = (
        scorer.score([each.film(released=True)])[0] for each in tqdm(examples, "Scoring", unit=" images")
    )
    films = SiteFilms(
        features=(cast(Score, score).features for score in scores),
        labels=np.array([TRAINING_LABELS.index(each.label) for each in examples]),
        patients=np.array([each.patient for each in examples]),
        fingerprints=[each.fingerprint for each in examples],
    )
    bundle = adapt(parent, films, out, report=lambda _: None)
    kept = set(unseen_by(bundle, corpus.examples + corpus.other_diseases))
    unseen = replace(
        corpus,
        examples=[each for each in corpus.examples if each in kept],
        other_diseases=[each for each in corpus.other_diseases if each in kept],
    )
    return bundle.amend(results=measure(Scorer.load(bundle, imagenet), unseen))


def unseen_by(bundle: Bundle, examples: Sequence[Example]) -> list[Example]:
    """Return the examples whose patients have no image in the bundle's training data."""
    learnt = set(bundle.manifest.get("fingerprints", []))
    known = {each.patient for each in examples if each.fingerprint in learnt}
    return [each for each in examples if each.patient not in known]
