"""The figures that the dashboard, the API and `evaluate` all report."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from classifier.labels import COVID19, LABELS
from classifier.stats.agreement import confusion_matrix, kappa
from classifier.stats.intervals import Estimate, patient_numbers, proportion


@dataclass(frozen=True)
class ClassFigures:
    precision: float | None
    recall: float | None
    f1: float | None
    n: int


@dataclass(frozen=True)
class Detection:
    """One class against the rest."""

    sensitivity: Estimate
    specificity: Estimate
    accuracy: Estimate
    f1: float | None


@dataclass(frozen=True)
class Summary:
    n: int
    patients: int
    labels: tuple[str, ...]
    confusion_matrix: list[list[int]]
    accuracy: Estimate
    kappa: Estimate
    per_class: dict[str, ClassFigures]
    macro: ClassFigures
    weighted: ClassFigures
    covid19: Detection

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _class_figures(hits: int, confirmed: int, predicted: int) -> ClassFigures:
    return ClassFigures(
        precision=_ratio(hits, predicted),
        recall=_ratio(hits, confirmed),
        f1=_ratio(2 * hits, confirmed + predicted),
        n=int(confirmed),
    )


def _mean(classes: list[ClassFigures], weights: list[int]) -> ClassFigures:
    """Leaves out a class whose figure is undefined, as scikit-learn does with zero_division=nan."""

    def over(figure: str) -> float | None:
        pairs = [(getattr(c, figure), w) for c, w in zip(classes, weights, strict=True)]
        defined = [(value, weight) for value, weight in pairs if value is not None]
        return _ratio(sum(v * w for v, w in defined), sum(w for _, w in defined))

    return ClassFigures(over("precision"), over("recall"), over("f1"), sum(c.n for c in classes))


def detection(present: ArrayLike, called: ArrayLike, patients: ArrayLike) -> Detection:
    present, called, patients = np.asarray(present, bool), np.asarray(called, bool), np.asarray(patients)
    return Detection(
        sensitivity=proportion(called[present], patients[present]),
        specificity=proportion(~called[~present], patients[~present]),
        accuracy=proportion(called == present, patients),
        f1=_ratio(2 * (present & called).sum(), present.sum() + called.sum()),
    )


def summarise(
    confirmed: ArrayLike,
    predicted: ArrayLike,
    patients: ArrayLike | None = None,
    labels: tuple[str, ...] = LABELS,
) -> Summary:
    confirmed, predicted = np.asarray(confirmed, np.intp), np.asarray(predicted, np.intp)
    numbers = patient_numbers(patients, len(confirmed))
    matrix = confusion_matrix(confirmed, predicted, len(labels))
    classes = [_class_figures(matrix[i, i], matrix[i].sum(), matrix[:, i].sum()) for i in range(len(labels))]
    covid = labels.index(COVID19)
    return Summary(
        n=len(confirmed),
        patients=int(numbers.max(initial=-1)) + 1,
        labels=labels,
        confusion_matrix=matrix.tolist(),
        accuracy=proportion(confirmed == predicted, numbers),
        kappa=kappa(confirmed, predicted, numbers),
        per_class=dict(zip(labels, classes, strict=True)),
        macro=_mean(classes, [1] * len(classes)),
        weighted=_mean(classes, [c.n for c in classes]),
        covid19=detection(confirmed == covid, predicted == covid, numbers),
    )
