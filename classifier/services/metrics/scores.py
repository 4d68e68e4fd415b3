"""What a cohort's probabilities say beyond its labels: ROC curves, calibration and thresholds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from classifier.labels import LABELS
from classifier.services.metrics.cohort import CLASSES, Cohort
from classifier.services.metrics.columns import Films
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


def with_probabilities(cohort: Cohort, *columns: str) -> tuple[Films, NDArray[np.float64]]:
    """Return the counted cases, and a column of probabilities for each of the cohort's labels."""
    by_class = cohort.target == CLASSES
    wanted = cohort.results.probabilities if by_class else {"score": cohort.results.score}
    films = cohort.films(*columns, **wanted)
    given = np.column_stack([films.columns[name] for name in wanted]).astype(float)
    return films, given if by_class else np.column_stack([1 - given, given])


def curves_of(cohort: Cohort) -> Curves:
    films, probabilities = with_probabilities(cohort)
    drawn = LABELS if cohort.target == CLASSES else [cohort.positive]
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
    films, probabilities = with_probabilities(replace(cohort, target=cohort.finding))
    point = curves.at_threshold(films.confirmed, probabilities[:, 1], films.patients, threshold)
    return Decision(
        threshold,
        prevalence,
        point.sensitivity,
        point.specificity,
        *curves.predictive_values(point, prevalence),
    )
