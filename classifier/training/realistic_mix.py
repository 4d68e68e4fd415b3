"""Weighting of images to match a hospital's proportions of normal X-rays, other findings and pneumonia."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classifier.labels import NORMAL, OTHER_FINDING, PNEUMONIA
from classifier.stats.curves import auc
from classifier.stats.intervals import proportion
from classifier.training.evaluation import Scored, has_pneumonia, is_called_pneumonia, pneumonia_score
from classifier.training.examples import Example
from classifier.training.targets import is_verified

# These are the shares among the 26,684 X-rays of the RSNA Pneumonia Detection Challenge 2018.
SHARES = {NORMAL: 0.33, OTHER_FINDING: 0.44, PNEUMONIA: 0.23}
FEWEST_OF_A_GROUP = 20
BIN_EDGES = (0, 0.05, 0.15, 0.3, 0.5, 0.8, 1)


def mix_weights(examples: Sequence[Example], noisy_sources: Collection[str]) -> NDArray[np.float64]:
    """Return each image's weight in the mix. The weights add up to the number of images with a weight.

    Only sources that have all three groups are included, because a model can recognise a single-class source
    by its appearance. If there is no such source, every weight is zero.
    """
    groups = [PNEUMONIA if has_pneumonia(each) else each.label for each in examples]
    places = [
        (each.source, group) if is_verified(each, noisy_sources) else None
        for each, group in zip(examples, groups, strict=True)
    ]
    sizes = Counter(filter(None, places))
    sources = {
        source for source, _ in sizes if min(sizes[source, each] for each in SHARES) >= FEWEST_OF_A_GROUP
    }
    members = [place[1] if place and place[0] in sources else "" for place in places]
    counts = Counter(filter(None, members))
    return np.array([SHARES[each] * counts.total() / counts[each] if each else 0.0 for each in members])


def mix_figures(scored: Sequence[Scored], noisy_sources: Collection[str]) -> dict[str, Any] | None:
    """Return pneumonia detection metrics for the weighted mix, or None if no source has all three groups."""
    weights = mix_weights([example for example, _ in scored], noisy_sources)
    scored, weights = [scored[at] for at in np.flatnonzero(weights).tolist()], weights[weights > 0]
    if not scored:
        return None
    labels, patients, present, called, scores, uncertain = map(
        np.array,
        zip(
            *(
                (
                    example.label,
                    example.patient,
                    has_pneumonia(example),
                    is_called_pneumonia(example, outcome),
                    pneumonia_score(example, outcome),
                    outcome.uncertain,
                )
                for example, outcome in scored
            ),
            strict=True,
        ),
    )

    def share(hits: NDArray[np.bool_], among: Any = slice(None)) -> dict[str, Any]:
        return asdict(proportion(hits[among], patients[among], weights[among]))

    def auc_against(label: str) -> dict[str, Any]:
        among = present | (labels == label)
        return asdict(auc(present[among], scores[among], patients[among]))

    bins = np.digitize(scores, BIN_EDGES[1:-1])
    return {
        "sources": sorted({example.source for example, _ in scored}),
        "shares": SHARES,
        "auc_against": {label: auc_against(label) for label in (OTHER_FINDING, NORMAL)},
        "accuracy": share(called == present),
        "positive_predictive_value": share(present, called),
        "negative_predictive_value": share(~present, ~called),
        "uncertain": share(uncertain),
        "sure_accuracy": share(called == present, ~uncertain),
        "calibration": [
            {
                "range": edges,
                "probability": float(np.average(scores[bins == at], weights=weights[bins == at])),
                "present": share(present, bins == at),
            }
            for at, edges in enumerate(pairwise(BIN_EDGES))
            if at in bins
        ],
    }
