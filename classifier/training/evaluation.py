"""Scoring of labelled images in the same way as a worker, and calculation of performance metrics."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from more_itertools import map_reduce
from tqdm import tqdm

from classifier.labels import COVID19, LABELS, NORMAL, PNEUMONIA, POSITIVE_CLASSES
from classifier.network.results import Held
from classifier.network.scoring import Scorer
from classifier.stats.curves import auc, calibration_error
from classifier.stats.intervals import proportion
from classifier.stats.summary import entered_if_held, overall, summarise
from classifier.training.examples import Example

HELD = "held"
FEWEST_TO_REPORT = 30


@dataclass(frozen=True)
class Outcome:
    """A scoring result without its image data, so that thousands of results fit in memory."""

    label: str = HELD
    probabilities: tuple[float, ...] = ()
    uncertain: bool = False


Scored = tuple[Example, Outcome]


def score_examples(scorer: Scorer, examples: Sequence[Example], title: str = "Scoring") -> list[Scored]:
    scored = []
    with tqdm(desc=title, total=len(examples), unit=" images") as progress:
        for start in range(0, len(examples), scorer.batch_size):
            batch = examples[start : start + scorer.batch_size]
            for example, result in zip(batch, scorer.score([each.film() for each in batch]), strict=True):
                if isinstance(result, Held):
                    scored.append((example, Outcome()))
                else:
                    scored.append((example, Outcome(result.label, result.probabilities, result.uncertain)))
            progress.update(len(batch))
    return scored


def has_pneumonia(example: Example) -> bool:
    return example.label in POSITIVE_CLASSES[PNEUMONIA]


def is_called_pneumonia(example: Example, outcome: Outcome) -> bool:
    """Return whether the model predicted either type of pneumonia.

    A held image counts as predicted wrongly.
    """
    return not has_pneumonia(example) if outcome.label == HELD else outcome.label != NORMAL


def pneumonia_score(example: Example, outcome: Outcome) -> float:
    """Return the probability of either type of pneumonia. A held image gets the worst score for its label."""
    return 1 - outcome.probabilities[0] if outcome.probabilities else float(not has_pneumonia(example))


def calls(scored: Sequence[Scored]) -> list[dict[str, Any]]:
    """Return the rates of pneumonia, COVID-19 and uncertain results for each split, source and label."""
    rows = []
    groups = map_reduce(scored, lambda each: (each[0].split, each[0].source, each[0].label))
    for (split, source, label), group in groups.items():
        hits = {
            "pneumonia": [is_called_pneumonia(*each) for each in group],
            "covid19": [outcome.label == COVID19 for _, outcome in group],
            "uncertain": [outcome.uncertain for _, outcome in group],
        }
        patients = [example.patient for example, _ in group]
        if len(group) >= FEWEST_TO_REPORT:
            shares = {name: asdict(proportion(each, patients)) for name, each in hits.items()}
            rows.append({"split": split, "source": source, "label": label, **shares})
    return rows


def report(scored: Sequence[Scored]) -> dict[str, Any]:
    """Return `figures` for all the images together, for each source and for each age group."""

    def by(key: Callable[[Example], str]) -> dict[str, Any]:
        groups = sorted({key(example) for example, _ in scored})
        return {group: figures([each for each in scored if key(each[0]) == group]) for group in groups}

    return figures(scored) | {
        "by_source": by(lambda example: example.source),
        "by_age_group": by(lambda example: example.age_group),
    }


def figures(scored: Sequence[Scored]) -> dict[str, Any]:
    """Return the dashboard's metrics and some additional ones.

    An image that was held without a score counts as wrong, except under "scored_only".
    """
    confirmed = np.array([example.label for example, _ in scored])
    called = np.array([outcome.label for _, outcome in scored])
    patients = np.array([example.patient for example, _ in scored])
    uncertain = np.array([outcome.uncertain for _, outcome in scored])
    held = called == HELD
    truth = np.array([LABELS.index(each) for each in confirmed])
    named = np.array([LABELS.index(each) if each != HELD else -1 for each in called])
    predicted = np.where(held, entered_if_held(truth), named)
    probabilities = np.reshape(
        [each.probabilities for _, each in scored if each.probabilities], (-1, len(LABELS))
    )

    abnormality = [pneumonia_score(*each) for each in scored]

    def share(hits: Any, among: Any = slice(None)) -> dict[str, Any]:
        return asdict(proportion(hits[among], patients[among]))

    return summarise(truth, predicted, patients).as_dict() | {
        "held": int(held.sum()),
        "scored_only": asdict(overall(truth[~held], predicted[~held], patients[~held])),
        "held_as_wrong": asdict(overall(truth, predicted, patients)),
        "normals_called_covid19": share(called == COVID19, confirmed == NORMAL),
        "normals_called_covid19_unflagged": share((called == COVID19) & ~uncertain, confirmed == NORMAL),
        "normals_called_abnormal": share(predicted > 0, confirmed == NORMAL),
        "abnormality_auc": asdict(auc(truth > 0, abnormality, patients)),
        "covid19_called_abnormal": share(predicted > 0, confirmed == COVID19),
        "abnormality_accuracy": share((predicted > 0) == (truth > 0)),
        "calibration_error": calibration_error(probabilities, truth[~held]),
        "uncertain": share(uncertain),
        "sure_accuracy": share(called == confirmed, ~uncertain),
    }
