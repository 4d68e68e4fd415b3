"""Finds the cases that can be counted for all of several models, and why the other cases are left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from django.db.models import Count, Exists, OuterRef

from classifier.labels import CLASSES, OTHER_FINDING, right_result
from classifier.models import AnnotatedCases, ModelVersion, TrainedPatient
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.metrics.columns import CountedCases, Table, columns_of, is_among, rows_of
from classifier.services.shared.snapshot import snapshot

# These reasons do not depend on which model is measured.
ABOUT_THE_CASE = (Standing.CONFLICT, Standing.REFUSED, Standing.TRAINED_ON)


@dataclass(frozen=True)
class LeftOut:
    standing: str
    version: ModelVersion | None
    """The model that lacks a result, if that is the reason."""
    n: int


@dataclass(frozen=True)
class SharedCases:
    films: list[CountedCases]
    """Each model's results, for the same cases in the same order. Their columns include `pk`."""
    left_out: list[LeftOut]
    """Counts of the excluded cases that have a reference. Each is counted under the first reason to apply."""


def counted_by_all(cohorts: Sequence[Cohort]) -> AnnotatedCases:
    """Return the cases that every one of the cohorts counts, with the first cohort's annotations."""
    own = (Exists(each.counted.filter(pk=OuterRef("pk"))) for each in cohorts[1:])
    return cohorts[0].counted.filter(*own)


def shared_cases(cohorts: Sequence[Cohort], *columns: str, **expressions: Any) -> SharedCases:
    """Read the cases that all of these cohorts count. They must differ only in their version.

    Each model's columns include its `score` and `number`, or its probabilities if the target is the three
    classes. The first model's columns also include the given `columns` and `expressions`.
    """
    trained = TrainedPatient.objects.filter(
        version__in=[each.version for each in cohorts], patient_key=OuterRef("patient_key")
    )
    with snapshot():
        tables = [
            _rows(cohorts[0], *columns, trained=Exists(trained), **expressions),
            *map(_rows, cohorts[1:]),
        ]
    keys = [table["pk"].astype(np.int64) for table in tables]
    common = reduce(np.intersect1d, keys)
    places = (np.intersect1d(common, each, return_indices=True)[2] for each in keys)
    tables = [rows_of(table, rows) for table, rows in zip(tables, places, strict=True)]
    kept = ~tables[0]["trained"].astype(bool)
    reasons: Counter[tuple[str, ModelVersion | None]] = Counter()
    reasons[Standing.TRAINED_ON.value, None] = int((~kept).sum())
    for cohort, table in zip(cohorts, tables, strict=True):
        counts = is_among(table["standing"], [Standing.COUNTED])
        for standing, n in Counter(table["standing"][kept & ~counts]).items():
            reasons[standing, None if standing in ABOUT_THE_CASE else cohort.version] += n
        kept &= counts
    return SharedCases(
        films=[CountedCases.of(cohorts[0].labels, rows_of(table, kept)) for table in tables],
        left_out=[LeftOut(*reason, n) for reason, n in reasons.most_common() if n],
    )


def _rows(cohort: Cohort, *columns: str, **expressions: Any) -> Table:
    results = cohort.results
    of_finding = {"score": results.score, "number": results.number}
    expressions |= results.probabilities if cohort.target == CLASSES else of_finding
    cases = cohort.cases.filter(reference__in=[*cohort.labels, OTHER_FINDING]).annotate(**expressions)
    table = columns_of(cases, "pk", "standing", *CountedCases.COLUMNS, *columns, *expressions)
    # "Other finding" is not one of the three classes. The correct result for it is "no pneumonia".
    table["reference"][table["reference"] == OTHER_FINDING] = right_result(OTHER_FINDING)
    table["standing"][is_among(table["standing"], [Standing.OTHER_FINDING])] = Standing.COUNTED.value
    return table


def without_reference(cohort: Cohort) -> list[LeftOut]:
    """Count the cases whose reference does not say whether the cohort's finding is present."""
    cases = cohort.cases.exclude(reference__in=cohort.labels).annotate(why=cohort.reference_standing)
    counts = cases.values_list("why").annotate(n=Count("pk")).order_by("-n", "why")
    return [LeftOut(reason, None, n) for reason, n in counts]
