"""Computes a cohort's figures by sex, age, view, site, device and period."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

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
    """The names of the figures whose whole interval lies below the value for the entire cohort."""

    @property
    def can_be_judged(self) -> bool:
        """Return whether the group is large enough to judge, or is clearly weak despite being small."""
        return not self.small or bool(self.weak)


@dataclass(frozen=True)
class Section:
    """The groups for one attribute, such as sex or device, as the forest plot lists them."""

    name: str
    judged: list[Group]
    too_small: list[Group]

    @property
    def size(self) -> int:
        return len(self.judged) + len(self.too_small)


@dataclass(frozen=True)
class Breakdown:
    overall: Group
    subgroups: dict[str, list[Group]]
    periods: list[Group]

    @property
    def sections(self) -> list[Section]:
        """Return a section for each attribute that has groups, followed by one for the periods."""
        return [
            Section(
                name,
                judged=[each for each in groups if each.can_be_judged],
                too_small=[each for each in groups if not each.can_be_judged],
            )
            for name, groups in (self.subgroups | {"period": self.periods}).items()
            if groups
        ]

    @property
    def has_too_small(self) -> bool:
        """Return whether an attribute has several groups, of which at least one is too small to judge."""
        return any(section.too_small and section.size > 1 for section in self.sections)


def breakdown(cohort: Cohort, films: CountedCases | None = None) -> Breakdown:
    """Return the cohort's figures for each subgroup and period that blinding allows the user to see.

    Pass `films` to use cases that are already loaded instead of querying the cohort. Cases labelled
    "Other finding" have no class, so they count only towards the specificity.
    """
    found = breakdown_of(films or cohort.films(*GROUPINGS, "date", other_findings=True))

    def large(groups: list[Group]) -> list[Group]:
        return [each for each in groups if each.n >= cohort.smallest_group]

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


def figures_of(cases: CountedCases, members: NDArray[np.bool_], first_positive: int) -> dict[str, Estimate]:
    """Return kappa, sensitivity and specificity for some of the cases.

    The labels from index `first_positive` onwards count as positive. A case with another finding (index -1)
    counts as negative, and is left out of kappa.
    """
    confirmed, predicted, patients = (
        each[members] for each in (cases.confirmed, cases.predicted, cases.patients)
    )
    present, called, has_class = confirmed >= first_positive, predicted >= first_positive, confirmed >= 0
    return {
        "kappa": kappa(confirmed[has_class], predicted[has_class], patients[has_class]),
        "sensitivity": proportion(called[present], patients[present]),
        "specificity": proportion(~called[~present], patients[~present]),
    }


def _group(name: str, films: CountedCases, members: NDArray[np.bool_], whole: Group | None) -> Group:
    figures = figures_of(films, members, first_positive=len(films.labels) - 1)
    with_class = members & (films.confirmed >= 0)
    confirmed, predicted, patients = (
        each[with_class] for each in (films.confirmed, films.predicted, films.patients)
    )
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
