"""The cases that a set of filters selects, and where each stands. Figures, lists and exports start here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import Case as Choice
from django.db.models import Exists, F, FilteredRelation, OuterRef, Q, TextChoices, Value, When
from more_itertools import chunked
from numpy.typing import NDArray

from classifier.labels import COVID19, LABELS
from classifier.models import AnnotatedCases, Answer, CaseQuerySet, ModelVersion, Pcr, Status, TrainedPatient
from classifier.models.cases import WAITING

ROWS_AT_ONCE = 2000
NOT_COVID19 = "not_covid19"
AGE_BANDS = {"0-17": (0, 17), "18-39": (18, 39), "40-64": (40, 64), "65+": (65, 150)}


class Standing(TextChoices):
    """Each case has exactly one, so that nothing drops out of the figures unseen."""

    COUNTED = "counted", "In the figures"
    UNREAD = "unread", "Unread"
    DISPUTED = "disputed", "Awaiting adjudication"
    OTHER_FINDING = "other_finding", "Other finding"
    UNREADABLE = "unreadable", "Unreadable"
    NOT_BLIND = "not_blind", "Not read blind"
    NO_PCR = "no_pcr", "No PCR result"
    TRAINED_ON = "trained_on", "Patient used in training"
    NOT_SCORED = "not_scored", "Not scored by this version"
    CONFLICT = "conflict", "Under two patient ids"
    HELD = "held", "Held"
    REFUSED = "refused", "Refused"
    FAILED = "failed", "Failed"
    WAITING = "waiting", "Waiting for the model"


@dataclass(frozen=True)
class Cohort:
    selected: CaseQuerySet
    """From `visible_to`."""
    version: ModelVersion | None = None
    """Without one, each case counts with the result that it shows."""
    by_pcr: bool = False
    blind_only: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        return (NOT_COVID19, COVID19) if self.by_pcr else LABELS

    def prediction(self, field: str) -> str:
        """The query path to a field of the prediction that counts."""
        return f"{'chosen' if self.version else 'result'}__{field}"

    @property
    def cases(self) -> AnnotatedCases:
        """With `reference` and `called`, which are among `labels` where `standing` is counted."""
        cases = self.selected
        if self.version:
            cases = cases.alias(
                chosen=FilteredRelation("predictions", condition=Q(predictions__version=self.version))
            )
        reference: Any = F("blind_label" if self.blind_only else "confirmed_label")
        called: Any = F(self.prediction("label"))
        if self.by_pcr:
            reference = Choice(
                When(pcr=Pcr.POSITIVE, then=Value(COVID19)),
                When(pcr=Pcr.NEGATIVE, then=Value(NOT_COVID19)),
                default=Value(""),
            )
            called = Choice(
                When(Q((self.prediction("label"), COVID19)), then=Value(COVID19)), default=Value(NOT_COVID19)
            )
        return cases.annotate(reference=reference, called=called).annotate(standing=self._standing())

    def _standing(self) -> Choice:
        unconfirmed = Q(is_open=False) if self.by_pcr else Q(confirmed_label="")
        trained = TrainedPatient.objects.filter(
            version=OuterRef(self.prediction("version")), patient_key=OuterRef("patient_key")
        )
        first_that_fits = [
            (Q(status__in=WAITING), Value(Standing.WAITING)),
            (Q(conflicts_with__isnull=False), Value(Standing.CONFLICT)),
            (~Q(status=Status.SCORED), F("status")),
            (Q(disputed=True) & unconfirmed, Value(Standing.DISPUTED)),
            (unconfirmed, Value(Standing.UNREAD)),
            (Q(reference=""), Value(Standing.NO_PCR if self.by_pcr else Standing.NOT_BLIND)),
            (Q(reference__in=[Answer.OTHER_FINDING, Answer.UNREADABLE]), F("reference")),
            (Q((self.prediction("id__isnull"), True)), Value(Standing.NOT_SCORED)),
            (Q(Exists(trained)), Value(Standing.TRAINED_ON)),
        ]
        return Choice(
            *(When(test, then=then) for test, then in first_that_fits), default=Value(Standing.COUNTED)
        )

    @property
    def counted(self) -> AnnotatedCases:
        return self.cases.filter(standing=Standing.COUNTED)

    def films(self, *columns: str) -> "Films":
        """The counted cases, with these further columns, in one query."""
        return Films.of(self.labels, columns_of(self.counted, *Films.COLUMNS, *columns))


def columns_of(cases: AnnotatedCases, *names: str) -> dict[str, NDArray[np.object_]]:
    """Read a little at a time, with equal values shared, since a large site has millions of cells."""
    rows = cases.order_by().values_list(*names).iterator(ROWS_AT_ONCE)
    columns: list[list[Any]] = [[] for _ in names]
    for chunk in chunked(rows, ROWS_AT_ONCE):
        for column, values in zip(columns, zip(*chunk, strict=True), strict=True):
            column.extend(map({}.setdefault, values, values))
    return {
        name: np.fromiter(column, object, len(column)) for name, column in zip(names, columns, strict=True)
    }


@dataclass(frozen=True, eq=False)
class Films:
    labels: tuple[str, ...]
    confirmed: NDArray[np.intp]
    predicted: NDArray[np.intp]
    patients: NDArray[np.int64]
    columns: dict[str, NDArray[np.object_]]

    COLUMNS = ("reference", "called", "patient_key")

    @classmethod
    def of(cls, labels: tuple[str, ...], table: dict[str, NDArray[np.object_]]) -> "Films":
        reference, called, patients = (table[name] for name in cls.COLUMNS)
        others = {name: column for name, column in table.items() if name not in cls.COLUMNS}
        return cls(
            labels,
            class_indices(reference, labels),
            class_indices(called, labels),
            patients.astype(np.int64),
            others,
        )


def class_indices(values: NDArray[np.object_], labels: tuple[str, ...]) -> NDArray[np.intp]:
    """-1 for whatever is not one of the labels."""
    indices = np.full(len(values), -1)
    for index, label in enumerate(labels):
        indices[values == label] = index
    return indices


def age_band(age: int | None) -> str:
    return next(
        (band for band, (low, high) in AGE_BANDS.items() if age is not None and low <= age <= high), ""
    )
