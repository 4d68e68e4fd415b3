"""A cohort's figures. The dashboard, the API and frozen reports show the same objects."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from django.db.models import Case as Choice
from django.db.models import Q, Value, When
from numpy.typing import NDArray

from classifier.labels import COVID19, LABELS
from classifier.models import Case, ModelVersion, Prediction
from classifier.services.metrics.cohort import Cohort, Films, Standing, age_band, class_indices, columns_of
from classifier.stats import curves
from classifier.stats.agreement import kappa
from classifier.stats.confounding import association
from classifier.stats.intervals import Estimate, proportion
from classifier.stats.summary import Summary, detection, summarise

SMALL_GROUP = 30
MOST_GROUPS = 25
MOST_MONTHS = 36
ENOUGH_FOR_TRACK_RECORD = 20
GROUPINGS = ("sex", "age", "view", "site", "device")


@dataclass(frozen=True)
class Readers:
    """On the cases that two readers labelled blind."""

    kappa: Estimate
    model_kappa: Estimate
    """The model against each of those readers, on those of the cases that are in the matrix."""


@dataclass(frozen=True)
class Confounder:
    fact: str
    strength: float


@dataclass(frozen=True)
class Headline:
    summary: Summary
    blind_share: Estimate
    left_out: dict[str, int]
    readers: Readers
    confounders: list[Confounder]

    def as_dict(self) -> dict[str, Any]:
        figures = asdict(self)
        return figures.pop("summary") | figures


@dataclass(frozen=True)
class Curves:
    roc: dict[str, curves.Roc]
    calibration: list[curves.CalibrationBin]
    calibration_error: float | None
    n: int


@dataclass(frozen=True)
class Group:
    name: str
    n: int
    small: bool
    kappa: Estimate
    accuracy: Estimate
    sensitivity: Estimate
    specificity: Estimate


@dataclass(frozen=True)
class Breakdown:
    subgroups: dict[str, list[Group]]
    periods: list[Group]


@dataclass(frozen=True)
class Decision:
    threshold: float
    prevalence: float
    sensitivity: Estimate
    specificity: Estimate
    positive_predictive_value: float | None
    negative_predictive_value: float | None


def headline(cohort: Cohort) -> Headline:
    # Every reviewer may see a dispute's reads, and leaving disputes out would flatter the readers.
    may_see_both = Q(second_blind_answer__gt="") & (Q(disputed=True) | Q(is_open=True))
    cases = cohort.cases.annotate(
        second=Choice(When(may_see_both, then="second_blind_answer"), default=Value(""))
    )
    table = columns_of(
        cases, *Films.COLUMNS, "standing", "first_blind_answer", "second", "blind_label", "site", "device"
    )
    standings, counted = Counter(table["standing"]), table["standing"] == Standing.COUNTED.value
    films = Films.of(cohort.labels, {name: column[counted] for name, column in table.items()})
    blind = class_indices(films.columns["blind_label"], LABELS) == films.confirmed
    left_out = {standing: standings[standing] for standing in Standing.values if standing != Standing.COUNTED}
    links = {
        fact: association(_codes(films.columns[fact])[1], films.confirmed, films.patients)
        for fact in ("site", "device")
    }
    return Headline(
        summary=summarise(films.confirmed, films.predicted, films.patients, films.labels),
        blind_share=Estimate() if cohort.by_pcr else proportion(blind, films.patients),
        left_out=left_out,
        readers=_readers(table, films),
        confounders=[Confounder(fact, link.strength) for fact, link in links.items() if link.is_worrying],
    )


def _readers(table: dict[str, NDArray[np.object_]], films: Films) -> Readers:
    def answers(columns: dict[str, NDArray[np.object_]]) -> tuple[NDArray[np.intp], Any]:
        both = np.array([class_indices(columns[name], LABELS) for name in ("first_blind_answer", "second")])
        paired = (both >= 0).all(axis=0)
        return both[:, paired], paired

    (first, second), paired = answers(table)
    between = kappa(first, second, table["patient_key"][paired].astype(np.int64))
    if films.labels != LABELS:  # against PCR the model has only two classes
        return Readers(between, Estimate())
    both, paired = answers(films.columns)
    against_each = kappa(
        both.ravel(), np.tile(films.predicted[paired], 2), np.tile(films.patients[paired], 2)
    )
    return Readers(between, replace(against_each, n=int(paired.sum())))


def _with_probabilities(cohort: Cohort) -> tuple[Films, NDArray[np.float64]]:
    films = cohort.films(*(cohort.prediction(f"p_{label}") for label in LABELS))
    probabilities = np.column_stack(list(films.columns.values())).astype(float)
    if cohort.by_pcr:
        covid = probabilities[:, LABELS.index(COVID19)]
        probabilities = np.column_stack([1 - covid, covid])
    return films, probabilities


def curves_of(cohort: Cohort) -> Curves:
    films, probabilities = _with_probabilities(cohort)
    drawn = [COVID19] if cohort.by_pcr else LABELS
    index = films.labels.index
    return Curves(
        roc={
            label: curves.roc(films.confirmed == index(label), probabilities[:, index(label)])
            for label in drawn
        },
        calibration=curves.calibration(probabilities, films.confirmed, films.patients),
        calibration_error=curves.calibration_error(probabilities, films.confirmed),
        n=len(probabilities),
    )


def decision(cohort: Cohort, threshold: float, prevalence: float) -> Decision:
    films, probabilities = _with_probabilities(cohort)
    covid = films.labels.index(COVID19)
    point = curves.at_threshold(films.confirmed == covid, probabilities[:, covid], films.patients, threshold)
    return Decision(
        threshold,
        prevalence,
        point.sensitivity,
        point.specificity,
        *curves.predictive_values(point, prevalence),
    )


def breakdown(cohort: Cohort) -> Breakdown:
    films = cohort.films(*GROUPINGS, "date")
    subgroups = {}
    for fact in GROUPINGS:
        groups = _groups(
            films, *_codes(films.columns[fact], age_band if fact == "age" else str), most=MOST_GROUPS
        )
        subgroups[fact] = sorted(groups, key=lambda group: (not group.name, group.name))
    names, codes = _codes(films.columns["date"], lambda day: f"{day.year:04}-{day.month:02}")
    if len(names) > MOST_MONTHS:
        names, codes = _codes(films.columns["date"], lambda day: f"{day.year:04}")
    return Breakdown(
        subgroups, sorted(_groups(films, names, codes, len(names)), key=lambda group: group.name)
    )


def _codes(
    values: Sequence[Any] | NDArray[np.object_], name: Callable[[Any], str] = str
) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct names of these values, and each value's place among them."""
    places: dict[str, int] = {}
    place_of = {value: places.setdefault(name(value), len(places)) for value in set(values)}
    return list(places), np.fromiter(map(place_of.__getitem__, values), np.intp, len(values))


def _groups(films: Films, names: list[str], codes: NDArray[np.intp], most: int) -> list[Group]:
    largest = np.argsort(-np.bincount(codes), kind="stable")
    groups = [_group(names[code], films, codes == code) for code in largest[:most]]
    if len(largest) > most:
        groups.append(_group(f"{len(largest) - most} smaller groups", films, np.isin(codes, largest[most:])))
    return groups


def _group(name: str, films: Films, members: NDArray[np.bool_]) -> Group:
    confirmed, predicted, patients = (
        films.confirmed[members],
        films.predicted[members],
        films.patients[members],
    )
    covid = films.labels.index(COVID19)
    found = detection(confirmed == covid, predicted == covid, patients)
    return Group(
        name=name,
        n=len(confirmed),
        small=len(confirmed) < SMALL_GROUP,
        kappa=kappa(confirmed, predicted, patients),
        accuracy=proportion(confirmed == predicted, patients),
        sensitivity=found.sensitivity,
        specificity=found.specificity,
    )


def at_this_site(version: ModelVersion) -> Summary:
    films = Cohort(Case.objects.filter(is_sample=False), version).films()
    return summarise(films.confirmed, films.predicted, films.patients)


def track_record(case: Case, prediction: Prediction) -> Estimate | None:
    """How often this label from this model was right on other patients here, once that says something."""
    others = Case.objects.filter(is_sample=False).exclude(patient_key=case.patient_key)
    cohort = Cohort(others, prediction.version)
    rows = list(cohort.counted.filter(called=prediction.label).values_list("reference", "patient_key"))
    if len(rows) < ENOUGH_FOR_TRACK_RECORD:
        return None
    return proportion(
        [reference == prediction.label for reference, _ in rows], [patient for _, patient in rows]
    )
