"""A cohort's main metrics. The dashboard, the API and frozen reports show the same objects."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from django.db.models import Case as Choice
from django.db.models import F, Q, Value, When
from numpy.typing import NDArray

from classifier.labels import LABELS
from classifier.models import Case, ModelVersion, Prediction, Status, TrainedPatient, User
from classifier.services.metrics.cohort import (
    Cohort,
    Films,
    Standing,
    Target,
    class_indices,
    codes_of,
    columns_of,
)
from classifier.stats import curves
from classifier.stats.agreement import kappa
from classifier.stats.confounding import association
from classifier.stats.intervals import Estimate, proportion
from classifier.stats.summary import (
    Detection,
    Overall,
    Summary,
    entered_if_held,
    overall,
    summarise,
)

ENOUGH_FOR_TRACK_RECORD = 20
# The cases that were confirmed last: recent, and few enough for a case's page to stay quick.
TRACK_RECORD_REACH = 2000
DETECTION = ("sensitivity", "specificity", "ppv", "npv")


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
    """Of the scored films."""
    held_as_wrong: Overall
    auc: Estimate | None
    versions: dict[str, int]
    """How many of the counted results each model version gave."""
    blind_share: Estimate
    left_out: dict[str, int]
    readers: Readers
    confounders: list[Confounder]

    @property
    def held(self) -> int:
        return self.held_as_wrong.n - self.summary.n

    @property
    def detection(self) -> Detection | None:
        """For a target with two sides."""
        return (self.summary.covid19 or self.summary.any_pneumonia) if self.auc else None

    def as_dict(self) -> dict[str, Any]:
        metrics, found = asdict(self), self.detection and asdict(self.detection)
        summary = metrics.pop("summary")
        scored_only = {name: summary[name] for name in ("n", "accuracy", "kappa")}
        return (
            summary
            | metrics
            | {"scored_only": scored_only}
            | {name: found and found[name] for name in DETECTION}
        )


def headline(cohort: Cohort) -> Headline:
    # Every reviewer may see a dispute's reads, and leaving disputes out would flatter the readers.
    may_see_both = Q(second_blind_answer__gt="") & (Q(disputed=True) | Q(is_open=True))
    cases = cohort.cases.annotate(
        second=Choice(When(may_see_both, then="second_blind_answer"), default=Value("")),
        was_blind=Choice(
            When(blind_label=F("blind_label" if cohort.blind_only else "confirmed_label"), then=True),
            default=False,
        ),
    )
    version = cohort.prediction("version")
    scores = (
        []
        if cohort.target == Target.CLASSES
        else [cohort.prediction(f"p_{label}") for label in cohort.positive_classes]
    )
    columns = ("standing", "first_blind_answer", "second", "was_blind", "site", "device", version, *scores)
    table = columns_of(cases, *Films.COLUMNS, *columns)
    standings, counted = Counter(table["standing"]), table["standing"] == Standing.COUNTED.value
    films = Films.of(cohort.labels, {name: column[counted] for name, column in table.items()})
    links = {
        fact: association(codes_of(films.columns[fact])[1], films.confirmed, films.patients)
        for fact in ("site", "device")
    }
    score = np.sum([films.columns[name].astype(float) for name in scores], axis=0)
    by_version = Counter(films.columns[version])
    names = ModelVersion.objects.filter(pk__in=by_version).values_list("pk", "name")
    return Headline(
        summary=summarise(films.confirmed, films.predicted, films.patients, films.labels),
        held_as_wrong=_held_as_wrong(cohort, films),
        auc=curves.auc(films.confirmed == 1, score, films.patients) if scores else None,
        versions={name: by_version[pk] for pk, name in names},
        blind_share=Estimate() if cohort.by_pcr else proportion(films.columns["was_blind"], films.patients),
        left_out={
            standing: standings[standing] for standing in Standing.values if standing != Standing.COUNTED
        },
        readers=_readers(cohort, table, films),
        confounders=[Confounder(fact, link.strength) for fact, link in links.items() if link.is_worrying],
    )


def _held_as_wrong(cohort: Cohort, films: Films) -> Overall:
    """As `evaluate` counts: with the held films that have a reference."""
    labelled = cohort.cases.filter(
        status=Status.HELD, conflicts_with=None, is_open=True, reference__in=cohort.labels
    )
    held = Films.of(cohort.labels, columns_of(labelled, *Films.COLUMNS))
    return overall(
        np.r_[films.confirmed, held.confirmed],
        np.r_[films.predicted, entered_if_held(held.confirmed)],
        np.r_[films.patients, held.patients],
    )


def _readers(cohort: Cohort, table: dict[str, NDArray[np.object_]], films: Films) -> Readers:
    """Against PCR the readers are compared on the three classes, and the model is not set against them."""
    by_sides = cohort.target != Target.CLASSES and not cohort.by_pcr
    side_of = (
        np.array([label in cohort.positive_classes for label in LABELS], int)
        if by_sides
        else np.arange(len(LABELS))
    )

    def answers(columns: dict[str, NDArray[np.object_]]) -> tuple[NDArray[np.intp], Any]:
        both = np.array([class_indices(columns[name], LABELS) for name in ("first_blind_answer", "second")])
        paired = (both >= 0).all(axis=0)
        return side_of[both[:, paired]], paired

    (first, second), paired = answers(table)
    between = kappa(first, second, table["patient_key"][paired].astype(np.int64))
    if cohort.by_pcr:
        return Readers(between, Estimate())
    both, paired = answers(films.columns)
    against_each = kappa(
        both.ravel(), np.tile(films.predicted[paired], 2), np.tile(films.patients[paired], 2)
    )
    return Readers(between, replace(against_each, n=int(paired.sum())))


def at_this_site(version: ModelVersion, user: User) -> Summary:
    cases = Case.objects.not_hidden_from(user).filter(is_sample=False)
    films = Cohort(cases, version, target=version.only_target or Target.CLASSES).films()
    return summarise(films.confirmed, films.predicted, films.patients, films.labels)


def track_record(case: Case, prediction: Prediction, user: User) -> Estimate | None:
    """How often this label from this model was right on other patients here, once that says something."""
    latest = Case.objects.filter(confirmed_since__isnull=False).order_by("-confirmed_since").values("pk")
    others = (
        Case.objects.not_hidden_from(user)
        .filter(pk__in=latest[:TRACK_RECORD_REACH], is_sample=False)
        .exclude(patient_key=case.patient_key)
    )
    # A film with another finding is in no matrix, but the model gave it this result all the same.
    trained = TrainedPatient.objects.filter(version=prediction.version).values("patient_key")
    judged = Cohort(others.exclude(patient_key__in=trained), prediction.version).cases
    judged = judged.filter(standing__in=[Standing.COUNTED, Standing.OTHER_FINDING], called=prediction.label)
    rows = list(judged.values_list("reference", "patient_key"))
    if len(rows) < ENOUGH_FOR_TRACK_RECORD:
        return None
    return proportion(
        [reference == prediction.label for reference, _ in rows], [patient for _, patient in rows]
    )
