"""Gives a film's feature maps another source's style, so that a style stops being evidence of disease."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from classifier.labels import NORMAL
from classifier.training.examples import Example

Maps = NDArray[np.uint8]

FILMS_A_GROUP = 100
FEWEST_FILMS = 20
STRENGTH = (0.5, 1.5)


class Styles:
    """A source's style is a gain for each filter: its mean response, with disease allowed for."""

    def __init__(self, examples: Sequence[Example], maps_of: Callable[[int], Maps]) -> None:
        groups: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for index, example in enumerate(examples):
            groups[example.source, example.label != NORMAL].append(index)
        means = {
            group: np.mean([maps_of(at).mean(axis=(0, 1)) for at in _spread(members)], axis=0)
            for group, members in groups.items()
            if len(members) >= FEWEST_FILMS
        }
        sources = sorted({source for source, _ in means})
        self._log_gains = {}
        if len(sources) > 1:
            design = [[*(source == each for each in sources), abnormal] for source, abnormal in means]
            fitted = np.linalg.lstsq(np.array(design, float), np.log(np.array([*means.values()]) + 0.1))[0]
            self._log_gains = dict(zip(sources, fitted, strict=False))

    def restyled(self, maps: Maps, source: str, rng: Generator) -> Maps:
        if source not in self._log_gains:
            return maps
        other = rng.choice([each for each in self._log_gains if each != source])
        gains = np.exp(rng.uniform(*STRENGTH) * (self._log_gains[other] - self._log_gains[source]))
        return np.minimum(np.rint(maps * gains.astype(np.float32)), 255).astype(np.uint8)


def _spread(members: list[int]) -> list[int]:
    return members[:: max(1, len(members) // FILMS_A_GROUP)]
