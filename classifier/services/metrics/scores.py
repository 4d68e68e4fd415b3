"""Computes the figures that need numeric scores: ROC curves, calibration and the effect of a threshold."""

from dataclasses import dataclass, replace

import numpy as np
from django.db.models import Count
from numpy.typing import NDArray

from classifier.labels import CLASSES, LABELS
from classifier.models import ModelVersion
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.metrics.columns import CountedCases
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


def with_probabilities(
    cohort: Cohort, *columns: str, other_findings: bool = False
) -> tuple[CountedCases, NDArray[np.float64]]:
    """Return the counted cases, and a column of probabilities for each of the cohort's labels."""
    by_class = cohort.target == CLASSES
    wanted = cohort.results.probabilities if by_class else {"score": cohort.results.score}
    films = cohort.films(*columns, other_findings=other_findings, **wanted)
    given = np.column_stack([films.columns[name] for name in wanted]).astype(float)
    return films, given if by_class else np.column_stack([1 - given, given])


def versions_behind(cohort: Cohort) -> list[ModelVersion]:
    """Return the versions whose scores are measured, starting with the one that gave the most."""
    if cohort.version:
        return [cohort.version]
    measured = cohort.cases.filter(standing__in=[Standing.COUNTED, Standing.OTHER_FINDING])
    counts = dict(measured.order_by().values_list(cohort.results.path("version")).annotate(Count("pk")))
    versions = ModelVersion.objects.filter(pk__in=counts).defer("manifest")
    return sorted(versions, key=lambda each: (-counts[each.pk], -each.pk))


def curves_of(cohort: Cohort) -> Curves:
    """Return the ROC curves and the calibration. Both count "Other finding" as no pneumonia."""
    films, probabilities = with_probabilities(cohort, other_findings=True)
    drawn = LABELS if cohort.target == CLASSES else [cohort.positive]
    index, truth = films.labels.index, np.maximum(films.confirmed, 0)
    return Curves(
        roc={
            label: curves.roc(truth == index(label), probabilities[:, index(label)], films.patients)
            for label in drawn
        },
        calibration=curves.calibration(probabilities, truth, films.patients),
        calibration_error=curves.calibration_error(probabilities, truth),
        n=len(truth),
    )


def decision(cohort: Cohort, threshold: float, prevalence: float) -> Decision:
    """Return the figures that would result if every score at or above `threshold` counted as positive."""
    films, probabilities = with_probabilities(replace(cohort, target=cohort.finding))
    point = curves.at_threshold(films.confirmed, probabilities[:, 1], films.patients, threshold)
    return Decision(
        threshold,
        prevalence,
        point.sensitivity,
        point.specificity,
        *curves.predictive_values(point, prevalence),
    )
