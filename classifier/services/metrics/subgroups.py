"""A cohort's metrics by subgroup and over time."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort
from classifier.services.metrics.columns import CountedCases, age_band, codes_of
from classifier.stats import charts
from classifier.stats.agreement import kappa
from classifier.stats.intervals import Estimate, patient_numbers, proportion

SMALL_GROUP = 30
MOST_GROUPS = 25
MOST_MONTHS = 36
GROUPINGS = ("sex", "age", "view", "site", "device")


@dataclass(frozen=True)
class Group:
    name: str
    n: int
    small: bool
    kappa: Estimate
    accuracy: Estimate
    sensitivity: Estimate
    specificity: Estimate
    weak: list[str]
    """The figures whose whole interval lies below the cohort's."""


@dataclass(frozen=True)
class Breakdown:
    overall: Group
    subgroups: dict[str, list[Group]]
    periods: list[Group]


def breakdown(cohort: Cohort, films: CountedCases | None = None) -> Breakdown:
    """Break down the figures of a cohort, or of some of its cases that have been read already.

    Other findings have no class, so they enter only the specificity.
    """
    found = breakdown_of(films or cohort.films(*GROUPINGS, "date", other_findings=True))
    if not cohort.by_report or cohort.open_only:
        return found

    # The cohort has results that are closed to its user, which a small group would give away.
    def large(groups: list[Group]) -> list[Group]:
        return [each for each in groups if each.n >= blinding.SMALLEST_BLIND_GROUP]

    subgroups = {fact: large(groups) for fact, groups in found.subgroups.items()}
    return Breakdown(found.overall, subgroups, large(found.periods))


def breakdown_of(films: CountedCases) -> Breakdown:
    films = replace(films, patients=patient_numbers(films.patients, len(films.patients)))
    whole = _group("All", films, np.ones(len(films.patients), bool), None)
    subgroups = {}
    for fact in GROUPINGS:
        groups = _groups(
            films, whole, *codes_of(films.columns[fact], age_band if fact == "age" else str), MOST_GROUPS
        )
        subgroups[fact] = sorted(groups, key=lambda group: (not group.name, group.name))
    names, codes = codes_of(films.columns["date"], lambda day: f"{day.year:04}-{day.month:02}")
    if len(charts.period_axis(names)) > MOST_MONTHS:
        names, codes = codes_of(films.columns["date"], lambda day: f"{day.year:04}")
    periods = _groups(films, whole, names, codes, len(names))
    return Breakdown(whole, subgroups, sorted(periods, key=lambda group: group.name))


def _groups(
    films: CountedCases, whole: Group, names: list[str], codes: NDArray[np.intp], most: int
) -> list[Group]:
    largest = np.argsort(-np.bincount(codes), kind="stable")
    groups = [_group(names[code], films, codes == code, whole) for code in largest[:most]]
    if len(largest) > most:
        groups.append(
            _group(f"{len(largest) - most} smaller groups", films, np.isin(codes, largest[most:]), whole)
        )
    return groups


def _group(name: str, films: CountedCases, members: NDArray[np.bool_], whole: Group | None) -> Group:
    confirmed, predicted, patients = (
        each[members] for each in (films.confirmed, films.predicted, films.patients)
    )
    present, called = (each == len(films.labels) - 1 for each in (confirmed, predicted))
    detection = {
        "sensitivity": proportion(called[present], patients[present]),
        "specificity": proportion(~called[~present], patients[~present]),
    }
    confirmed, predicted, patients = (each[confirmed >= 0] for each in (confirmed, predicted, patients))
    figures = {"kappa": kappa(confirmed, predicted, patients), **detection}
    weak = [
        figure
        for figure, estimate in figures.items()
        if whole
        and estimate.high is not None
        and estimate.high < getattr(whole, figure).value
        # Kappa is 0 whatever the model does when a group holds only one class.
        and (figure != "kappa" or np.ptp(confirmed))
    ]
    accuracy = proportion(confirmed == predicted, patients)
    return Group(name, len(confirmed), len(confirmed) < SMALL_GROUP, accuracy=accuracy, weak=weak, **figures)
