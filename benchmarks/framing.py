"""Counts the full-size images that keep their label after recompression, gamma, cropping or added margins."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks import common
from classifier.imaging.decoding import decode
from classifier.imaging.radiograph import Grey, Radiograph
from classifier.imaging.scoring_input import ScoringInput
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.results import Score
from classifier.network.scoring import Scorer
from classifier.training.augmentation import resave

MARGIN_TRIALS = 4


def with_margins(grey: Grey, rng: Generator) -> Grey:
    widths = rng.integers(min(grey.shape) // 2, size=(2, 2)) * (rng.random((2, 2)) < 0.7)
    return np.pad(grey, widths, constant_values=rng.choice([0, 255, int(rng.integers(256))]))


def trimmed(grey: Grey, _: Generator) -> Grey:
    rows, columns = (round(0.03 * side) for side in grey.shape)
    return grey[rows:-rows, columns:-columns]


CHANGES: dict[str, Callable[[Grey, Generator], Grey]] = {
    "JPEG at quality 90": lambda grey, _: resave(grey, 90),
    "Gamma 0.8": lambda grey, _: np.rint(255 * (grey / 255) ** 0.8).astype(np.uint8),
    "3% trimmed": trimmed,
    "Margins": with_margins,
    "Margins, then JPEG": lambda grey, rng: resave(with_margins(grey, rng), 90),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--films", type=Path, required=True, help="a folder of full-size PNGs")
    parser.add_argument("--model", type=Path, default=DEFAULT_BUNDLE)
    options = parser.parse_args()
    scorer, rng = Scorer.load(Bundle.open(options.model), common.imagenet()), np.random.default_rng(0)

    def result(grey: Grey) -> tuple[str, bool]:
        (score,) = scorer.score([ScoringInput.of(Radiograph(grey, (0, 255)))])
        return (score.label, score.uncertain) if isinstance(score, Score) else ("held", True)

    films = [decode(path.read_bytes()).display() for path in sorted(options.films.glob("*.png"))]
    originals = [(grey, *result(grey)) for grey in films]
    for name, change in CHANGES.items():
        trials = originals * (MARGIN_TRIALS if "Margins" in name else 1)
        changed = [flagged for grey, label, flagged in trials if result(change(grey, rng))[0] != label]
        kept = len(trials) - len(changed)
        print(f"{name}: {kept} of {len(trials)} kept; {changed.count(False)} unflagged labels changed")


if __name__ == "__main__":
    main()
