"""Measures how soon a change in a device raises an alert, and how often a stable site gets a false alert.

python -m benchmarks.monitoring --data corpus/manifest.csv

Real images that the model was not trained on are scored once. Simulated devices then sample those results,
and the drift test from `services/monitoring/devices.py` is applied to them without a database.
"""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import django
import numpy as np
from joblib import Parallel, delayed

from benchmarks import common
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Grey
from classifier.imaging.scoring_input import ScoringInput
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.familiarity import summary_of
from classifier.network.results import Score
from classifier.network.scoring import Scorer
from classifier.stats import drift
from classifier.training.examples import read_examples

RUNS, PAST, WITHIN, CHANGED = 50, 200, 60, 150
DEVICES, FILMS_A_DAY, YEARS = 5, 10, 2
NOISE = np.random.default_rng(0)
CHANGES: dict[str, Callable[[Grey], Any]] = {
    "tone curve": lambda film: 255 / (1 + np.exp(-9 * ((film / 255) ** 1.3 - 0.45))),
    "gamma 0.7": lambda film: 255 * (film / 255) ** 0.7,
    "sharpening": lambda film: film + 1.5 * (film - cv2.GaussianBlur(film.astype(float), (0, 0), 1.5)),
    "noise": lambda film: film + NOISE.normal(0, 5, film.shape),
}


@dataclass(frozen=True)
class Seen:
    summaries: np.ndarray
    flags: dict[str, np.ndarray]

    def __getitem__(self, rows: Any) -> "Seen":
        return Seen(self.summaries[rows], {name: each[rows] for name, each in self.flags.items()})

    def __add__(self, other: "Seen") -> "Seen":
        flags = {name: np.r_[each, other.flags[name]] for name, each in self.flags.items()}
        return Seen(np.vstack([self.summaries, other.summaries]), flags)

    def __len__(self) -> int:
        return len(self.summaries)

    def drifts(self, at: int | None = None) -> bool:
        return drift.find_drift(self.summaries, self.flags, at) is not None


def seen_of(scorer: Scorer, pictures: Sequence[Grey]) -> Seen:
    """Score the images and return what monitoring would record about them.

    DICOM attributes are left out, because they would make a new population easier to detect.
    """
    from classifier.services.monitoring import devices

    def row(result: Any) -> Any:
        is_scored = isinstance(result, Score)
        return SimpleNamespace(
            **dict.fromkeys(("view", "age", "width", "height")),
            status="scored" if is_scored else "held",
            label=getattr(result, "label", None),
            uncertain=getattr(result, "uncertain", None),
            strangeness=getattr(result, "strangeness", None),
            filters=is_scored and summary_of(result.features).astype("<f2").tobytes(),
        )

    rows = [row(scorer.score([ScoringInput(picture)])[0]) for picture in pictures]
    return Seen(devices.summaries_of(rows), devices.flags_of(rows))


def films_to_alert(past: Seen, changed: Seen, is_new: bool) -> float:
    counts = range(drift.FEWEST_FILMS, WITHIN + 1, 5)
    return next((n for n in counts if (past + changed[:n]).drifts(len(past) if is_new else None)), np.inf)


def false_alerts(steady: Seen, seed: int) -> int:
    """Count the false alerts in one year of one device, with the drift test run every day.

    After an alert, the baseline starts again, as if an admin had accepted the change.
    """
    year, start, count = np.random.default_rng(seed).integers(len(steady), size=365 * FILMS_A_DAY), 0, 0
    for end in range(FILMS_A_DAY, len(year) + 1, FILMS_A_DAY):
        so_far = np.arange(start, end)
        if steady[year[np.union1d(so_far[: drift.NORMAL_FILMS], so_far[-drift.RECENT_FILMS :])]].drifts():
            start, count = end, count + 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    manifest = parser.parse_args().data
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cxrweb.settings")
    django.setup()
    unseen = [each for split in ("val", "test") for each in read_examples(manifest, Limits(), split)]
    pictures, others = (
        [each.picture for each in unseen if each.source == name] for name in ("rsna", "pakistan")
    )
    pictures = [pictures[at] for at in np.random.default_rng(0).permutation(len(pictures))]
    scorer = Scorer.load(Bundle.open(DEFAULT_BUNDLE), common.imagenet())
    steady = seen_of(scorer, pictures)
    changed = {
        name: seen_of(scorer, [change(film).clip(0, 255).astype(np.uint8) for film in pictures[:CHANGED]])
        for name, change in CHANGES.items()
    }
    for name, films in (changed | {"pakistan": seen_of(scorer, others)}).items():
        for is_new in (False, True):
            draws = map(np.random.default_rng, range(RUNS))
            pairs = (
                (
                    steady[CHANGED:][d.permutation(len(steady) - CHANGED)[:PAST]],
                    films[d.permutation(len(films))],
                )
                for d in draws
            )
            counts = np.array([films_to_alert(*pair, is_new) for pair in pairs])
            found = (
                f"{np.isfinite(counts).sum()} of {RUNS} within {WITHIN} images, median {np.median(counts):g}"
            )
            print(f"{name}, on {'a new' if is_new else 'the same'} device: {found}")
    years = Parallel(-1)(delayed(false_alerts)(steady, seed) for seed in range(DEVICES * YEARS))
    print(
        f"False alerts in each year of {DEVICES} devices: {np.reshape(years, (YEARS, DEVICES)).sum(axis=1)}"
    )


if __name__ == "__main__":
    main()
