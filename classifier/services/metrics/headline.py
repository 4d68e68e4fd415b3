"""Computes a cohort's main figures, which the dashboard, the API and frozen reports all show."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from django.db.models import Case as Choice
from django.db.models import F, Q, Value, When
from numpy.typing import NDArray

from classifier.labels import CLASSES, COVID19, LABELS, NORMAL, PNEUMONIA, right_result
from classifier.models import Case, ModelVersion, Prediction, Read, User
from classifier.services import blinding
from classifier.services.metrics.cohort import WITHOUT_RESULT, Cohort, Standing
from classifier.services.metrics.columns import (
    CountedCases,
    Table,
    class_indices,
    codes_of,
    columns_of,
    is_among,
    presence,
    rows_of,
)
from classifier.services.metrics.trend import Trend, trend_of
from classifier.services.radiology import spot_checks
from classifier.stats import curves
from classifier.stats.agreement import kappa
from classifier.stats.confounding import association
from classifier.stats.intervals import Estimate, proportion
from classifier.stats.summary import (
    Detection,
    Indeterminate,
    Overall,
    Summary,
    detection,
    entered_if_held,
    indeterminate,
    overall,
    summarise,
)

ENOUGH_FOR_TRACK_RECORD = 20
# A track record uses only this many of the latest confirmed cases, so that a case's page loads quickly.
TRACK_RECORD_REACH = 2000
DETECTION = ("sensitivity", "specificity", "ppv", "npv")


@dataclass(frozen=True)
class Readers:
    """Agreement on the cases that two readers labelled blind."""

    kappa: Estimate
    model_kappa: Estimate
    """The model's agreement with both readers, on those of their cases that are in the confusion matrix."""


@dataclass(frozen=True)
class Confounder:
    """A site or device that predicts the reference on its own. `strength` is Cramér's V."""

    fact: str
    strength: float


@dataclass(frozen=True)
class Headline:
    summary: Summary
    """The confusion matrix and the figures derived from it, for the counted cases."""
    other_finding: list[int] | None
    """The three-class matrix's extra row: the model's results for the images labelled "Other finding"."""
    detection: Detection | None
    """Sensitivity, specificity and predictive values. None if the target is the three classes."""
    auc: Estimate | None
    """None if the target is the three classes, or if the model gives no numeric scores."""
    held_as_wrong: Overall
    indeterminate: Indeterminate
    versions: dict[str, int]
    """How many of the counted results each model version gave."""
    blind_share: Estimate
    left_out: dict[str, int]
    readers: Readers
    confounders: list[Confounder]
    uncertain_mentions: list[int] | None
    """For images whose radiology report is uncertain, how many times the model gave each label."""
    extraction: spot_checks.Accuracy | None
    """How accurately labels are extracted from reports. None unless radiology reports are the reference."""
    from_disagreements: int
    """How many of the counted cases were chosen for reading from the Disagreements list."""
    trend: Trend

    @property
    def main_detection(self) -> Detection | None:
        """Return the detection figures for the target, or for any pneumonia if it is the three classes."""
        return self.detection or self.summary.any_pneumonia

    @property
    def has_left_out(self) -> bool:
        """Return whether any selected case is outside the matrix and its "Other finding" row."""
        return any(count for standing, count in self.left_out.items() if standing != Standing.OTHER_FINDING)

    @property
    def disagreement_share(self) -> float:
        return self.from_disagreements / self.summary.n if self.summary.n else 0

    @property
    def held(self) -> int:
        return self.held_as_wrong.n - self.summary.n

    def as_dict(self) -> dict[str, Any]:
        """Return the figures in the shape that the API gives and frozen reports store, without the trend."""
        metrics = asdict(self)
        del metrics["trend"]
        summary, found = metrics.pop("summary"), metrics.pop("detection")
        scored_only = {name: summary[name] for name in ("n", "accuracy", "kappa")}
        return (
            summary
            | metrics
            | {"scored_only": scored_only}
            | {name: found and found[name] for name in DETECTION}
        )


def headline(cohort: Cohort) -> Headline:
    """Compute the cohort's main figures, reading its cases once."""
    by_class = cohort.target == CLASSES
    has_auc = not by_class and cohort.has_numbers
    cases = cohort.cases.alias(
        blind=cohort.summary("blind_label"), later=cohort.summary("second_blind_answer")
    )
    # Disputed cases are included, because leaving them out would overstate the readers' agreement.
    # Every reviewer is allowed to see the reads of a disputed case.
    may_see_both = Q(later__gt="") & (Q(disputed=True) | cohort.is_shown)
    extra = {
        "first": cohort.summary("first_blind_answer"),
        "second": Choice(When(may_see_both, then="later"), default=Value("")),
        "was_blind": Choice(When(blind=F("answer"), then=True), default=False),
        "version": F(cohort.results.path("version")),
    } | ({"score": cohort.results.score} if has_auc else {})
    columns = (*CountedCases.COLUMNS, "standing", "site", "device", "date", *extra)
    table = columns_of(cases.annotate(**extra), *columns)
    standings = Counter(table["standing"])
    films = CountedCases.of(cohort.labels, rows_of(table, is_among(table["standing"], [Standing.COUNTED])))
    summary = summarise(films.confirmed, films.predicted, films.patients, films.labels)
    others = rows_of(table, is_among(table["standing"], [Standing.OTHER_FINDING]))
    hedged = rows_of(table, is_among(table["standing"], [Standing.UNCERTAIN]))
    if by_class and standings[Standing.OTHER_FINDING]:
        any_pneumonia, covid19 = (_two_class(table, finding) for finding in (PNEUMONIA, COVID19))
        summary = replace(summary, any_pneumonia=any_pneumonia, covid19=covid19)
    links = {
        fact: association(codes_of(films.columns[fact])[1], films.confirmed, films.patients)
        for fact in ("site", "device")
    }
    by_version = Counter(films.columns["version"])
    names = ModelVersion.objects.filter(pk__in=by_version).values_list("pk", "name")
    return Headline(
        summary=summary,
        other_finding=_calls_of(others, LABELS) if by_class else None,
        detection=None if by_class else detection(films.confirmed, films.predicted, films.patients),
        auc=curves.auc(films.confirmed, films.columns["score"], films.patients) if has_auc else None,
        held_as_wrong=_held_as_wrong(table, films),
        indeterminate=_indeterminate(cohort, table),
        versions={name: by_version[pk] for pk, name in names},
        blind_share=proportion(films.columns["was_blind"], films.patients)
        if cohort.by_labels
        else Estimate(),
        left_out={each: standings[each] for each in Standing.values if each != Standing.COUNTED},
        readers=_readers(cohort, table, films),
        confounders=[Confounder(fact, link.strength) for fact, link in links.items() if link.is_worrying],
        uncertain_mentions=_calls_of(hedged, cohort.labels) if cohort.by_report else None,
        extraction=spot_checks.accuracies(cohort.target)[cohort.target] if cohort.by_report else None,
        from_disagreements=_from_disagreements(cohort),
        trend=_trend(cohort, table),
    )


def _trend(cohort: Cohort, table: Table) -> Trend:
    """Measure by period the cases that the sensitivity and specificity are computed from."""
    needed = {name: table[name] for name in (*CountedCases.COLUMNS, "date")}
    rows = rows_of(needed, is_among(table["standing"], [Standing.COUNTED, Standing.OTHER_FINDING]))
    return trend_of(CountedCases.of(cohort.labels, rows), cohort.smallest_group)


def _calls_of(rows: Table, labels: tuple[str, ...]) -> list[int]:
    return [int((rows["called"] == label).sum()) for label in labels]


def _from_disagreements(cohort: Cohort) -> int:
    chosen = Read.objects.of_disagreements().values("case")
    return cohort.counted.filter(pk__in=chosen).count() if cohort.by_labels and chosen.exists() else 0


def _two_class(table: Table, finding: str) -> Detection:
    """Measure one finding on the three-class matrix's images and on those with another finding."""
    rows = rows_of(table, is_among(table["standing"], [Standing.COUNTED, Standing.OTHER_FINDING]))
    present, called = (presence(rows[column], finding) for column in ("reference", "called"))
    return detection(present, called, rows["patient_key"].astype(np.int64))


def _held_as_wrong(table: Table, films: CountedCases) -> Overall:
    """Return accuracy and kappa when each held image with a reference counts as wrong, as in `evaluate`."""
    held = rows_of(table, is_among(table["standing"], [Standing.HELD]))
    judged = CountedCases.of(films.labels, rows_of(held, is_among(held["reference"], films.labels)))
    return overall(
        np.r_[films.confirmed, judged.confirmed],
        np.r_[films.predicted, entered_if_held(judged.confirmed)],
        np.r_[films.patients, judged.patients],
    )


def _indeterminate(cohort: Cohort, table: Table) -> Indeterminate:
    """Return the figures when unreadable images, and those with a reference but no result, are errors."""
    standing, reference = table["standing"], table["reference"]
    unscored = is_among(standing, WITHOUT_RESULT) & is_among(reference, (*cohort.labels, Standing.UNREADABLE))
    rows = rows_of(table, is_among(standing, [Standing.COUNTED, Standing.UNREADABLE]) | unscored)
    films, is_counted = CountedCases.of(cohort.labels, rows), is_among(rows["standing"], [Standing.COUNTED])
    found = indeterminate(films.confirmed, np.where(is_counted, films.predicted, -1), films.patients)
    return (
        replace(found, sensitivity=Estimate(), specificity=Estimate()) if cohort.target == CLASSES else found
    )


def _readers(cohort: Cohort, table: Table, films: CountedCases) -> Readers:
    if cohort.by_report:
        return Readers(Estimate(), Estimate())
    # If PCR is the reference, the readers are compared with each other on the three classes.
    # The model is then not compared with them.
    by_class = cohort.target == CLASSES or cohort.by_pcr

    def answers(columns: Table) -> tuple[NDArray[np.intp], Any]:
        given = (columns["first"], columns["second"])
        both = np.array(
            [class_indices(each, LABELS) if by_class else presence(each, cohort.target) for each in given]
        )
        paired = (both >= 0).all(axis=0)
        return both[:, paired], paired

    twice = rows_of(table, table["second"] != "")
    (first, second), paired = answers(twice)
    between = kappa(first, second, twice["patient_key"][paired].astype(np.int64))
    if cohort.by_pcr:
        return Readers(between, Estimate())
    both, paired = answers(films.columns)
    against_each = kappa(
        both.ravel(), np.tile(films.predicted[paired], 2), np.tile(films.patients[paired], 2)
    )
    return Readers(between, replace(against_each, n=int(paired.sum())))


def at_this_site(version: ModelVersion, user: User, target: str) -> Summary:
    """Measure a version against the site's confirmed labels."""
    cases = Case.objects.filter(blinding.is_not_hidden(user), is_sample=False)
    films = Cohort(cases, version, target).films()
    return summarise(films.confirmed, films.predicted, films.patients, films.labels)


def track_record(case: Case, prediction: Prediction, user: User) -> Estimate | None:
    """Return how often this model was right when it gave the same label to other patients.

    Return None if there are too few such cases. A positive result is compared only with results whose
    probability of pneumonia is on the same side of 50%, because those below 50% are right far less often.
    """
    latest = Case.objects.filter(confirmed_since__isnull=False).order_by("-confirmed_since").values("pk")
    others = (
        Case.objects.filter(blinding.is_not_hidden(user))
        .filter(pk__in=latest[:TRACK_RECORD_REACH], is_sample=False)
        .exclude(patient_key=case.patient_key)
    )
    cohort = Cohort(others, prediction.version)
    judged = cohort.cases.filter(
        standing__in=[Standing.COUNTED, Standing.OTHER_FINDING], called=prediction.label
    )
    # A filter on the probability would make SQLite start from its index, and read most of the site.
    found = judged.values_list("reference", "patient_key", cohort.results.path("p_normal"))
    rows = [
        (reference, patient)
        for reference, patient, p_normal in found
        if prediction.label == NORMAL or (p_normal > 0.5) == prediction.is_only_possible
    ]
    if len(rows) < ENOUGH_FOR_TRACK_RECORD:
        return None
    return proportion(
        [right_result(reference) == prediction.label for reference, _ in rows],
        [patient for _, patient in rows],
    )
