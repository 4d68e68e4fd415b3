"""Measures how well adaptation works at a simulated site whose images have a different appearance.

The site's images are the adults with radiologist-verified labels in the corpus's `test` and `val` splits. The
adapted models are discarded.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from tqdm import tqdm

from benchmarks import common
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Grey
from classifier.imaging.scoring_input import ScoringInput
from classifier.labels import COVID19, LABELS, OTHER_FINDING, TRAINING_LABELS
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.head import Calibration
from classifier.network.scoring import Scorer
from classifier.stats.verdict import judge
from classifier.training.adaptation import SiteFilms, adapt
from classifier.training.examples import Example, read_beside, read_examples
from classifier.training.head_tuning import Inputs
from classifier.training.recipes import LungRecipe
from classifier.training.targets import is_verified

SPLITS = 5
CONFIRMED = (60, 100, 150, 250, 400)
MAIN = 250
WITHOUT_COVID = 100
COVID = LABELS.index(COVID19)
OTHER = TRAINING_LABELS.index(OTHER_FINDING)
Rows = NDArray[np.intp]


class Answers(NamedTuple):
    probabilities: Any
    called: Rows


def new_look(film: Grey) -> Grey:
    """Imitate another manufacturer's processing with a steep tone curve, local contrast and sharpening."""
    toned = 255 / (1 + np.exp(-9 * ((film / 255) ** 1.3 - 0.45)))
    local = toned + 1.0 * (toned - cv2.GaussianBlur(toned, (0, 0), 12))
    return (local + 2.0 * (local - cv2.GaussianBlur(local, (0, 0), 1.5))).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Site:
    parent: Bundle
    old_features: Any
    features: Any
    labels: Rows
    patients: Rows

    def split(self, seed: int) -> tuple[Rows, Rows]:
        """Return the training pool, in random patient order, and the test images of the other patients."""
        rank = np.random.default_rng(seed).permutation(self.patients.max() + 1)[self.patients]
        order = np.argsort(rank, kind="stable")
        return order[: CONFIRMED[-1]], np.flatnonzero(rank > rank[order[CONFIRMED[-1] - 1]])

    def adapted(self, rows: Rows, test: Rows, labels: Rows | None = None) -> Answers:
        """Adapt the model on `rows`, and return its predictions for `test`."""
        films = SiteFilms(
            self.features[rows], self.labels[rows] if labels is None else labels, self.patients[rows], []
        )
        with tempfile.TemporaryDirectory() as folder:
            return answers_of(adapt(self.parent, films, Path(folder), lambda _: None), self.features[test])

    @property
    def right(self) -> Rows:
        return np.where(self.labels == OTHER, 0, self.labels)

    def errors(self, answers: Answers, test: Rows) -> float:
        return float(np.mean(answers.called != self.right[test]))

    def false_covid19(self, answers: Answers, test: Rows) -> float:
        return float(np.mean(answers.called[self.labels[test] != COVID] == COVID))

    def sensitivity(self, answers: Answers, test: Rows) -> float:
        return float(np.mean(answers.called[self.labels[test] == COVID] == COVID))


def answers_of(bundle: Bundle, features: Any) -> Answers:
    logits = Inputs.of(bundle.weights("head"), features).parent_logits
    calibration = Calibration(**bundle.manifest["calibration"])
    return Answers(calibration.probabilities(logits), calibration.labels(logits))


def features_of(scorer: Scorer, films: list[Grey]) -> Any:
    scores: list[Any] = [
        scorer.score([ScoringInput(film, released=True)])[0] for film in tqdm(films, "Scoring")
    ]
    return np.stack([score.features for score in scores])


def simulate(scorer: Scorer, adults: list[Example]) -> Site:
    return Site(
        scorer.bundle,
        features_of(scorer, [each.picture for each in adults]),
        features_of(scorer, [new_look(each.picture) for each in adults]),
        np.array([TRAINING_LABELS.index(each.label) for each in adults]),
        np.unique([each.patient for each in adults], return_inverse=True)[1],
    )


def recovery(site: Site, plot: Path | None) -> None:
    table = []
    for seed in range(SPLITS):
        pool, test = site.split(seed)
        answers = [answers_of(site.parent, features[test]) for features in (site.old_features, site.features)]
        answers += [site.adapted(pool[:count], test) for count in CONFIRMED]
        table.append([site.errors(each, test) for each in answers])
    old, new, *adapted = 100 * np.array(table).T
    print(
        f"Errors on about {len(test)} other images: "
        f"{old.mean():.1f}% in the old appearance, {new.mean():.1f}% in the new"
    )
    for count, errors in zip(CONFIRMED, adapted, strict=True):
        won = (new.mean() - errors.mean()) / (new.mean() - old.mean())
        print(
            f"  {count} images: {errors.mean():.1f}%, {won:.0%} of the loss recovered; "
            f"by split {((new - errors) / (new - old)).round(2)}"
        )
    if plot:
        figure = Figure((6.4, 3.6), dpi=130, layout="constrained")
        axes, curve = figure.subplots(), np.array([new, *adapted])
        axes.fill_between(
            [0, *CONFIRMED], curve.min(axis=1), curve.max(axis=1), alpha=0.2, label="Range of five splits"
        )
        axes.plot([0, *CONFIRMED], curve.mean(axis=1), "o-", label="New appearance, adapted")
        axes.axhline(old.mean(), color="grey", linestyle="--", label="Old appearance, shipped model")
        axes.set(
            xlabel="Confirmed images used for training", ylabel="Errors on other patients, %", ylim=(0, None)
        )
        axes.legend(frameon=False)
        figure.savefig(plot)


def safety(site: Site, look: str) -> None:
    verdicts, figures = Counter[str](), []
    for seed in range(SPLITS):
        pool, test = site.split(seed)
        before, rows = answers_of(site.parent, site.features[test]), pool[:MAIN]
        # As in the product, the verdict uses one held-out image for every four training images.
        few = np.random.default_rng(seed).permutation(len(test))[: MAIN // 4]
        shuffled = site.adapted(rows, test, np.random.default_rng(seed).permutation(site.labels[rows]))
        old, new = before.probabilities[few], shuffled.probabilities[few]
        labels = before.called[few], shuffled.called[few]
        verdicts[judge(site.right[test][few], old, new, site.patients[test][few], labels).verdict] += 1
        after = site.adapted(pool[site.labels[pool] != COVID][:WITHOUT_COVID], test)
        figures.append(
            [f(each, test) for f in (site.false_covid19, site.sensitivity) for each in (before, after)]
        )
    print(f"{look}: shuffled labels are judged {dict(verdicts)}")
    print(
        "  Adapted with no COVID-19 image: false COVID-19 {:.1%} to {:.1%}, "
        "COVID-19 sensitivity {:.1%} to {:.1%}".format(*np.mean(figures, axis=0))
    )


def other_findings(site: Site, look: str) -> None:
    """Compare training on the same patients with and without the images labelled "other finding"."""
    table = []
    for seed in range(SPLITS):
        pool, test = site.split(seed)
        answers = [site.adapted(rows, test) for rows in (pool[site.labels[pool] != OTHER], pool)]
        groups = (site.labels[test] == OTHER, site.right[test] > 0, site.labels[test] == 0)
        table.append([[np.mean(each.called[group] > 0) for each in answers] for group in groups])
    for name, (without, with_them) in zip(
        ("other findings", "pneumonia", "normals"), np.mean(table, 0), strict=True
    ):
        print(f"{look}, {name} called pneumonia: {without:.1%} without other findings, {with_them:.1%} with")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the corpus's manifest.csv")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    examples = [each for split in ("val", "test") for each in read_examples(options.data, Limits(), split)]
    examples += [
        each
        for each in read_beside(options.data, "other_findings.csv", Limits(), OTHER_FINDING)
        if each.split != "train"
    ]
    adults = [
        each for each in examples if each.age_group == "adult" and is_verified(each, LungRecipe.noisy_sources)
    ]
    scorer = Scorer.load(Bundle.open(DEFAULT_BUNDLE), common.imagenet(), threads=1)
    site = simulate(Scorer.load(scorer.bundle, common.imagenet()), adults)
    pool, test = site.split(0)
    reading = common.timed(lambda: features_of(scorer, [adults[row].picture for row in pool[:MAIN]]))
    tuning = common.timed(lambda: site.adapted(pool[:MAIN], test))
    print(
        f"{len(adults)} adults. Adapting on {MAIN}: "
        f"{reading:.0f} s for features on one core, {tuning:.0f} s to tune"
    )
    recovery(site, options.plot)
    for name, features in (("New appearance", site.features), ("Old appearance", site.old_features)):
        safety(replace(site, features=features), name)
        other_findings(replace(site, features=features), name)


if __name__ == "__main__":
    main()
