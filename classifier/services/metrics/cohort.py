"""The cases that a set of filters selects, and where each stands. Figures, lists and exports start here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import Case as Choice
from django.db.models import Exists, F, FilteredRelation, FloatField, OuterRef, Q, TextChoices, Value, When
from more_itertools import chunked
from numpy.typing import NDArray

from classifier.labels import (
    COVID19,
    LABELS,
    NOT_COVID19,
    POSITIVE_CLASSES,
    SIDES,
)
from classifier.models import (
    AnnotatedCases,
    Answer,
    Case,
    CaseQuerySet,
    ModelVersion,
    Pcr,
    Prediction,
    Status,
    TrainedPatient,
)
from classifier.models.cases import WAITING
from classifier.services.shared.snapshot import snapshot

ROWS_AT_ONCE = 2000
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


class Target(TextChoices):
    """The question that the model is measured on."""

    CLASSES = "classes", "Three classes"
    PNEUMONIA = "pneumonia", "Any pneumonia"
    COVID19 = "covid19", "COVID-19"


TARGET_LABELS: dict[str, tuple[str, ...]] = {Target.CLASSES: LABELS, **SIDES}


@dataclass(frozen=True)
class Cohort:
    selected: CaseQuerySet
    """From `visible_to`."""
    version: ModelVersion | None = None
    """Without one, each case counts with the result that it shows."""
    by_pcr: bool = False
    blind_only: bool = False
    target: str = Target.CLASSES

    @property
    def labels(self) -> tuple[str, ...]:
        return TARGET_LABELS[self.target]

    @property
    def positive(self) -> str:
        """The one of `labels` that sensitivity and specificity are of."""
        return self.labels[-1]

    @property
    def positive_classes(self) -> tuple[str, ...]:
        return POSITIVE_CLASSES.get(self.target, (COVID19,))

    @property
    def reference(self) -> str:
        return "pcr" if self.by_pcr else "blind_label" if self.blind_only else "confirmed_label"

    def present(self, cases: Sequence[Case]) -> None:
        """Has these disclosed cases shown with the result and the reference that they count with here."""
        shown = [case for case in cases if case.disclosed]
        for case in shown:
            case.counted_blind = self.blind_only and bool(case.blind_label)
            case.counted_pcr = self.by_pcr and bool(case.pcr)
        if self.version:
            theirs = Prediction.objects.filter(version=self.version, case__in=shown).select_related("version")
            results = {each.case_id: each for each in theirs.defer("version__manifest")}
            for case in shown:
                case.counted_result = results.get(case.pk)

    @property
    def confidence(self) -> Choice:
        """The probability of the class that the result names."""
        named = (
            When(Q((self.prediction("label"), label)), then=self.prediction(f"p_{label}")) for label in LABELS
        )
        return Choice(*named, default=0.0, output_field=FloatField())

    def _side(self, field: str) -> Any:
        """A class as one of `labels`. Any other answer stays as it is."""
        if self.target == Target.CLASSES:
            return F(field)
        return Choice(
            When(Q((f"{field}__in", self.positive_classes)), then=Value(self.positive)),
            When(Q((f"{field}__in", LABELS)), then=Value(self.labels[0])),
            default=F(field),
        )

    def prediction(self, field: str) -> str:
        """The query path to a field of the prediction that counts."""
        return f"{'chosen' if self.version else 'result'}__{field}"

    @property
    def with_predictions(self) -> AnnotatedCases:
        """So that the paths from `prediction` lead somewhere."""
        if not self.version:
            return self.selected
        theirs = FilteredRelation("predictions", condition=Q(predictions__version=self.version))
        return self.selected.alias(chosen=theirs)

    @property
    def cases(self) -> AnnotatedCases:
        """With `reference` and `called`, which are among `labels` where `standing` is counted."""
        cases = self.with_predictions
        reference, called = self._side(self.reference), self._side(self.prediction("label"))
        if self.by_pcr:
            reference = Choice(
                When(pcr=Pcr.POSITIVE, then=Value(COVID19)),
                When(pcr=Pcr.NEGATIVE, then=Value(NOT_COVID19)),
                default=Value(""),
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
    with snapshot():  # Outside a transaction, PgBouncer would lose the cursor.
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


def codes_of(
    values: Sequence[Any] | NDArray[np.object_], name: Callable[[Any], str] = str
) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct names of these values, and each value's place among them."""
    places: dict[str, int] = {}
    place_of = {value: places.setdefault(name(value), len(places)) for value in set(values)}
    return list(places), np.fromiter(map(place_of.__getitem__, values), np.intp, len(values))


def describe(filters: Sequence[tuple[str, str]]) -> str:
    return f"Filters: {'; '.join(f'{name}: {value}' for name, value in filters) or 'none'}"
