"""Compares two to four models on one finding, using the images that all of them have a result for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from django.db.models import BooleanField, ExpressionWrapper
from numpy.typing import NDArray

from classifier.models import Case, ModelVersion, User
from classifier.services import blinding
from classifier.services.metrics import subgroups
from classifier.services.metrics.cohort import Cohort
from classifier.services.metrics.columns import CountedCases
from classifier.services.metrics.shared_cases import LeftOut, counted_by_all, shared_cases, without_reference
from classifier.services.shared.snapshot import snapshot
from classifier.stats.ranking import Answers, Performance, Ranking, rank

FEWEST_MODELS, MOST_MODELS = 2, 4
FACTS = (*subgroups.GROUPINGS, "date")
Subgroups = dict[str, list[tuple[subgroups.Group, ...]]]


@dataclass(frozen=True)
class Call:
    positive: bool
    score: float | None


@dataclass(frozen=True)
class Disagreement:
    case: Case
    present: bool
    calls: list[Call]


@dataclass(frozen=True, eq=False)
class SideBySide:
    versions: Sequence[ModelVersion]
    target: str
    wanted_sensitivity: float
    n: int
    positives: int
    patients: int
    left_out: list[LeftOut]
    ranking: Ranking
    subgroups: Subgroups
    """The groups for each attribute, such as sex or device. Each tuple has one entry per model."""
    disagreements: int
    listed: NDArray[np.intp]
    """The rows of `films` on which the models disagree and that the user may see, newest first."""
    films: list[CountedCases]

    @property
    def models(self) -> list[tuple[ModelVersion, Performance]]:
        return list(zip(self.versions, self.ranking.models, strict=True))

    @property
    def judged_subgroups(self) -> Subgroups:
        """Return the subgroups that can be judged for at least one of the models."""
        return self._subgroups_that(can_be_judged=True)

    @property
    def small_subgroups(self) -> Subgroups:
        return self._subgroups_that(can_be_judged=False)

    def _subgroups_that(self, can_be_judged: bool) -> Subgroups:
        kept = {
            fact: [row for row in rows if any(group.can_be_judged for group in row) == can_be_judged]
            for fact, rows in self.subgroups.items()
        }
        return {fact: rows for fact, rows in kept.items() if rows}

    @property
    def left_out_total(self) -> int:
        return sum(each.n for each in self.left_out)

    def disclose(self, user: User, rows: Sequence[int]) -> list[Disagreement]:
        """Return the disagreements in these rows of `listed`, and record that the user has seen them."""
        keys = self.films[0].columns["pk"]
        cases = blinding.visible_cases(user).in_bulk([keys[row] for row in rows])
        blinding.disclose(user, cases.values())
        return [
            Disagreement(
                cases[keys[row]],
                bool(self.films[0].confirmed[row]),
                [Call(bool(each.predicted[row]), each.columns["number"][row]) for each in self.films],
            )
            for row in rows
            if keys[row] in cases
        ]


def compare(cohort: Cohort, versions: Sequence[ModelVersion], sensitivity: float) -> SideBySide:
    """Compare these versions on a cohort whose target is one finding, and whose cases have `is_open`."""
    with snapshot():
        cohorts = _pooled([replace(cohort, version=each) for each in versions])
        shared = shared_cases(cohorts, *FACTS, shown=ExpressionWrapper(cohort.is_shown, BooleanField()))
        left_out = without_reference(cohorts[0]) + shared.left_out
    first = shared.films[0]
    present = first.confirmed.astype(bool)
    answers = [
        Answers(name, films.predicted == 1, films.columns["score"].astype(float) if its.has_numbers else None)
        for name, its, films in zip(_names(versions), cohorts, shared.films, strict=True)
    ]
    differ = np.ptp([each.predicted for each in shared.films], axis=0) > 0
    return SideBySide(
        versions=versions,
        target=cohort.target,
        wanted_sensitivity=sensitivity,
        n=len(present),
        positives=int(present.sum()),
        patients=len(np.unique(first.patients)),
        left_out=left_out,
        ranking=rank(present, answers, first.patients, sensitivity),
        subgroups=_subgroups(cohorts[0], shared.films),
        disagreements=int(differ.sum()),
        listed=np.flatnonzero(differ & first.columns["shown"].astype(bool))[::-1],
        films=shared.films,
    )


def _names(versions: Sequence[ModelVersion]) -> list[str]:
    """Return the shortest names that tell the versions apart, since full labels would clutter a sentence."""
    titles, labels = [each.title or each.name for each in versions], [each.label for each in versions]
    distinct = (names for names in (titles, labels) if len(set(names)) == len(names))
    return next(distinct, [each.name for each in versions])


def _pooled(cohorts: list[Cohort]) -> list[Cohort]:
    """Widen the cohorts to the reports hidden from the user, if there are too many to reveal any one."""
    whole = [replace(each, open_only=False) for each in cohorts]
    return whole if cohorts[0].by_report and blinding.can_pool(counted_by_all(whole)) else cohorts


def _subgroups(cohort: Cohort, films: Sequence[CountedCases]) -> Subgroups:
    """Return each model's figures by subgroup, omitting attributes that are the same for every image."""
    found = [subgroups.breakdown(cohort, replace(each, columns=films[0].columns)) for each in films]
    by_model = [each.subgroups | {"period": each.periods} for each in found]
    rows = {fact: list(zip(*(each[fact] for each in by_model), strict=True)) for fact in by_model[0]}
    return {fact: groups for fact, groups in rows.items() if groups and groups[0][0].n < found[0].overall.n}


def shared_findings(versions: Sequence[ModelVersion]) -> list[str]:
    """Return the codes of the findings that all of these versions score."""
    return [code for code in versions[0].findings if all(code in each.findings for each in versions)]


def suggested(versions: Sequence[ModelVersion]) -> list[ModelVersion]:
    """Return two versions that score a common finding, to compare by default, or an empty list.

    The newest possible version is paired with the active version, or else with the next newest.
    """
    partners = sorted(versions, key=lambda each: (not each.active, -each.pk))
    newest_first = sorted(versions, key=lambda each: -each.pk)
    pairs = ([other, one] for one in newest_first for other in partners if other != one)
    return next(filter(shared_findings, pairs), [])
