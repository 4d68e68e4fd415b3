"""What a cohort's probabilities say beyond its labels: ROC curves, calibration and thresholds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classifier.labels import LABELS
from classifier.services.metrics.cohort import Cohort, Films, Target
from classifier.stats import curves
from classifier.stats.intervals import Estimate


@dataclass(frozen=True)
class Curves:
    roc: dict[str, curves.Roc]
    calibration: list[curves.CalibrationBin]
    calibration_error: float | None
    n: int


@dataclass(frozen=True)
class Decision:
    threshold: float
    prevalence: float
    sensitivity: Estimate
    specificity: Estimate
    positive_predictive_value: float | None
    negative_predictive_value: float | None


def _with_probabilities(cohort: Cohort) -> tuple[Films, NDArray[np.float64]]:
    """A column for each of the cohort's labels."""
    films = cohort.films(*(cohort.prediction(f"p_{label}") for label in LABELS))
    probabilities = np.column_stack(list(films.columns.values())).astype(float)
    if cohort.target != Target.CLASSES:
        positive = probabilities[:, [LABELS.index(label) for label in cohort.positive_classes]].sum(axis=1)
        probabilities = np.column_stack([1 - positive, positive])
    return films, probabilities


def curves_of(cohort: Cohort) -> Curves:
    films, probabilities = _with_probabilities(cohort)
    drawn = LABELS if cohort.target == Target.CLASSES else [cohort.positive]
    index = films.labels.index
    return Curves(
        roc={
            label: curves.roc(films.confirmed == index(label), probabilities[:, index(label)], films.patients)
            for label in drawn
        },
        calibration=curves.calibration(probabilities, films.confirmed, films.patients),
        calibration_error=curves.calibration_error(probabilities, films.confirmed),
        n=len(probabilities),
    )


def decision(cohort: Cohort, threshold: float, prevalence: float) -> Decision:
    films, probabilities = _with_probabilities(cohort)
    positive = films.labels.index(cohort.positive)
    point = curves.at_threshold(
        films.confirmed == positive, probabilities[:, positive], films.patients, threshold
    )
    return Decision(
        threshold,
        prevalence,
        point.sensitivity,
        point.specificity,
        *curves.predictive_values(point, prevalence),
    )
