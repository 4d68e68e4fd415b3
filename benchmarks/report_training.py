"""Measures how much a simulated site gains by training on report labels, some of which are wrong.

It trains on the corpus's `val` adults and measures on its `test` and `external` adults, all with
radiologist-verified labels. The reports are simulated from those labels, and the models are thrown away.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.adaptation import COVID, Rows, answers_of, simulate
from classifier.imaging.limits import Limits
from classifier.labels import LABELS
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.scoring import Scorer
from classifier.training.adaptation import SiteFilms, adapt
from classifier.training.examples import read_examples
from classifier.training.recipes import LungRecipe

SEEDS = 5
IMAGES = 500
PNEUMONIA_ERRORS = 1
"""The index of the error rate for "pneumonia or not" in the array that `figures_of` returns."""
Images = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    name: str
    confirmed: int = 0
    reported: int = 0
    wrong: float = 0
    """The share of all report labels that are reversed."""
    missed: float = 0
    """The share of pneumonia cases whose report does not mention pneumonia."""


TRUE_LABELS = Trial("500 confirmed labels", confirmed=IMAGES)
MAIN = Trial("500 reports, 10% wrong", reported=IMAGES, wrong=0.1)
TRIALS = (
    TRUE_LABELS,
    MAIN,
    Trial("500 reports, none wrong", reported=IMAGES),
    Trial("500 reports, 20% wrong", reported=IMAGES, wrong=0.2),
    Trial("500 reports, 30% of pneumonia missed", reported=IMAGES, missed=0.3),
    Trial("60 confirmed labels", confirmed=60),
    Trial("60 confirmed, 440 reports, 10% wrong", confirmed=60, reported=IMAGES - 60, wrong=0.1),
)


def images_of(manifest: Path, splits: tuple[str, ...], parent: Bundle, cache: Path) -> Images:
    """Return the features of these splits' adults in both appearances. They are cached for each model."""
    path = cache / f"{parent.checksum[:12]}-{'-'.join(splits)}.npz"
    if not path.exists():
        examples = [each for split in splits for each in read_examples(manifest, Limits(), split)]
        verified = [each for each in examples if each.source not in LungRecipe.noisy_sources]
        scorer = Scorer.load(parent, common.imagenet(), threads=1)
        site = simulate(scorer, [each for each in verified if each.age_group == "adult"])
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, new=site.features, old=site.old_features, labels=site.labels, patients=site.patients)
    return dict(np.load(path))


def as_reported(labels: Rows, trial: Trial, random: np.random.Generator) -> Rows:
    """Return 1 for each report that states pneumonia and 0 for the others, with the trial's mistakes."""
    stated = labels > 0
    stated[random.choice(np.flatnonzero(stated), round(trial.missed * stated.sum()), replace=False)] = False
    stated[random.choice(len(stated), round(trial.wrong * len(stated)), replace=False)] ^= True
    return stated.astype(np.intp)


def figures_after(trial: Trial, parent: Bundle, pool: Images, test: Images, look: str, seed: int) -> Any:
    """Train on a seeded sample of patients, which is the same in every trial, and measure the result."""
    random = np.random.default_rng(seed)
    rank = random.permutation(pool["patients"].max() + 1)[pool["patients"]]
    rows = np.argsort(rank, kind="stable")[: trial.confirmed + trial.reported]
    labels, reported = pool["labels"][rows], np.arange(len(rows)) >= trial.confirmed
    labels[reported] = as_reported(labels[reported], trial, random)
    films = SiteFilms(pool[look][rows], labels, pool["patients"][rows], [], reported)
    with tempfile.TemporaryDirectory() as folder:
        return figures_of(adapt(parent, films, Path(folder), lambda _: None), test, look)


def figures_of(bundle: Bundle, test: Images, look: str) -> Any:
    """Return the model's error rates and COVID-19 metrics, in the order in which `print_row` prints them."""
    (answers, called), truth = answers_of(bundle, test[look]), test["labels"]
    odds = answers[:, COVID] / answers[:, 1]
    shares = (
        called != truth,
        (called > 0) != (truth > 0),
        called[truth == COVID] == COVID,
        called[truth != COVID] == COVID,
        odds[truth == COVID, None] > odds[truth == 1],
    )
    return np.array([each.mean() for each in shares])


def print_row(name: str, figures: Any) -> None:
    print(
        "  {}: errors {:.1%} in three classes and {:.1%} on pneumonia or not; COVID-19 named {:.1%}, "
        "false COVID-19 {:.1%}, AUC against other pneumonia {:.3f}".format(name, *figures),
        flush=True,
    )


def print_won_back(before: Any, true_labels: Any, after: Any) -> None:
    """Print the errors that a trial removes, as a share of those that the true labels remove."""
    won, most = (before[PNEUMONIA_ERRORS] - each[:, PNEUMONIA_ERRORS] for each in (after, true_labels))
    print(
        f"    Gain recovered on pneumonia or not: {won.mean() / most.mean():.0%}; "
        f"by seed {(won / most).round(2)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the corpus's manifest.csv")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the features between runs")
    options = parser.parse_args()
    parent = Bundle.open(DEFAULT_BUNDLE)
    with tempfile.TemporaryDirectory() as folder:
        pool, test = (
            images_of(options.data, splits, parent, options.cache or Path(folder))
            for splits in (("val",), ("test", "external"))
        )
    counts = dict(zip(LABELS, np.bincount(test["labels"]).tolist(), strict=True))
    print(f"Training images are drawn from {len(pool['labels'])}. The figures are on {counts}.")
    for look, trials in (("new", TRIALS), ("old", (TRUE_LABELS, MAIN))):
        print(f"The {look} appearance")
        print_row("Shipped model", before := figures_of(parent, test, look))
        after = {}
        for trial in trials:
            runs = [figures_after(trial, parent, pool, test, look, seed) for seed in range(SEEDS)]
            after[trial] = np.array(runs)
            print_row(trial.name, after[trial].mean(axis=0))
            if look == "new" and trial != TRUE_LABELS:
                print_won_back(before, after[TRUE_LABELS], after[trial])


if __name__ == "__main__":
    main()
