"""The summary statistics that the dashboard, the API and the `evaluate` command all report."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier.labels import COVID19, LABELS, NO_PNEUMONIA, NORMAL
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
    """The statistics for detecting one class against all the others."""

    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    accuracy: Estimate
    f1: float | None
    f1_interval: Estimate


@dataclass(frozen=True)
class OneClass(ClassFigures):
    """Adds the clinical statistics (sensitivity, specificity and PPV) with their intervals."""

    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    f1_interval: Estimate


@dataclass(frozen=True)
class Overall:
    n: int
    accuracy: Estimate
    kappa: Estimate


@dataclass(frozen=True)
class Indeterminate:
    """The counts of images that could not be evaluated, and the statistics if they are counted as errors."""

    no_result: int
    """Images with a reference label that the model did not score or that the reader marked unreadable."""
    no_reference: int
    """Images whose reference is "Unreadable" or an unresolved disagreement. These lower only the accuracy."""
    accuracy: Estimate
    sensitivity: Estimate
    specificity: Estimate

    @property
    def n(self) -> int:
        return self.no_result + self.no_reference


@dataclass(frozen=True)
class Summary:
    n: int
    patients: int
    labels: tuple[str, ...]
    confusion_matrix: list[list[int]]
    accuracy: Estimate
    kappa: Estimate
    per_class: dict[str, OneClass]
    macro: ClassFigures
    weighted: ClassFigures
    covid19: Detection | None
    any_pneumonia: Detection | None
    """This and `covid19` are None if the labels do not distinguish that finding."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _one_class(found: Detection) -> OneClass:
    return OneClass(
        found.ppv.value,
        found.sensitivity.value,
        found.f1,
        found.sensitivity.n,
        found.sensitivity,
        found.specificity,
        found.ppv,
        found.f1_interval,
    )


def _mean(classes: list[OneClass], weights: list[int]) -> ClassFigures:
    """Return the weighted mean of each statistic over the classes.

    A class whose statistic is undefined is left out, as in scikit-learn with zero_division=nan.
    """

    def over(figure: str) -> float | None:
        pairs = [(getattr(c, figure), w) for c, w in zip(classes, weights, strict=True)]
        defined = [(value, weight) for value, weight in pairs if value is not None]
        return _ratio(sum(v * w for v, w in defined), sum(w for _, w in defined))

    return ClassFigures(over("precision"), over("recall"), over("f1"), sum(c.n for c in classes))


def detection(present: ArrayLike, called: ArrayLike, patients: ArrayLike) -> Detection:
    present, called, patients = np.asarray(present, bool), np.asarray(called, bool), np.asarray(patients)
    either = present | called
    # F1 is 2J / (1 + J), where J is the fraction of true positives among the images that are positive by
    # either the reference or the prediction.
    overlap = proportion((present & called)[either], patients[either])
    f1, low, high = (
        None if each is None else 2 * each / (1 + each) for each in (overlap.value, overlap.low, overlap.high)
    )
    return Detection(
        sensitivity=proportion(called[present], patients[present]),
        specificity=proportion(~called[~present], patients[~present]),
        ppv=proportion(present[called], patients[called]),
        npv=proportion(~present[~called], patients[~called]),
        accuracy=proportion(called == present, patients),
        f1=f1,
        f1_interval=Estimate(f1, low, high, overlap.n),
    )


def overall(confirmed: ArrayLike, predicted: ArrayLike, patients: ArrayLike) -> Overall:
    right = np.asarray(confirmed) == np.asarray(predicted)
    return Overall(len(right), proportion(right, patients), kappa(confirmed, predicted, patients))


def entered_if_held(confirmed: ArrayLike) -> NDArray[np.intp]:
    """Return a wrong prediction for each held image, so that it can be counted in a confusion matrix.

    The image counts as a false negative if its reference is positive, and as a false positive otherwise.
    """
    return (np.asarray(confirmed) == 0).astype(np.intp)


def indeterminate(present: ArrayLike, called: ArrayLike, patients: ArrayLike) -> Indeterminate:
    """Compute the statistics with indeterminate images counted as errors.

    In `present` and `called`, -1 means that the reference or the rater gave no answer.
    """
    present, called, patients = (np.asarray(each, np.int64) for each in (present, called, patients))
    hits = (present == called) & (present >= 0)
    return Indeterminate(
        no_result=int(((called < 0) & (present >= 0)).sum()),
        no_reference=int((present < 0).sum()),
        accuracy=proportion(hits, patients),
        sensitivity=proportion(hits[present == 1], patients[present == 1]),
        specificity=proportion(hits[present == 0], patients[present == 0]),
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
    found = {label: detection(confirmed == at, predicted == at, numbers) for at, label in enumerate(labels)}
    classes = list(map(_one_class, found.values()))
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
        covid19=found.get(COVID19),
        any_pneumonia=detection(confirmed > 0, predicted > 0, numbers)
        if labels[0] in (NORMAL, NO_PNEUMONIA)
        else None,
    )
