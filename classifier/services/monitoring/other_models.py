"""Recent weekly figures for a shadow model or a vendor's model, calculated on request."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Exists, OuterRef
from django.utils import timezone
from more_itertools import map_reduce

from classifier.models import Case, ModelVersion, User, WeeklyTally
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Source, Standing
from classifier.services.monitoring import reported, weeks


@dataclass(frozen=True)
class ModelWeek:
    week: date
    results: int
    """How many images the version answered or failed on."""
    positive: float | None
    """The fraction of its results that were positive. This and `no_call` are None if hidden by blinding."""
    no_call: int | None
    """How many of its results are failures, or say nothing about the finding."""
    tally: WeeklyTally
    """An unsaved tally that has only the figures against radiology reports."""


def latest_weeks(user: User, version: ModelVersion, finding: str) -> list[ModelWeek]:
    """Return the version's weeks, newest first, without figures that could unblind this user."""
    stored: Any = version.predictions if version.gives_classes else version.scores.filter(finding=finding)
    own = Case.objects.filter(is_sample=False)
    with_result = own.filter(Exists(stored.filter(case=OuterRef("pk"))), date__lte=timezone.localdate())
    if not (until := with_result.order_by("-date").values_list("date", flat=True).first()):
        return []
    since = weeks.week_of(until) - timedelta(weeks=weeks.WEEKS_SHOWN - 1)
    cohort = Cohort(own.filter(date__range=(since, until)), version, finding, Source.REPORT)
    rows = cohort.cases.filter(chosen__isnull=False).order_by()
    columns = ("date", "patient_key", "standing", "reference", "called")
    by_week = map_reduce(rows.values_list(*columns, named=True), lambda row: weeks.week_of(row.date))
    fewest = blinding.smallest_group(user)
    found = [_week(week, by_week[week], cohort.positive, fewest) for week in sorted(by_week, reverse=True)]
    weeks.as_shown_to(user, (each.tally for each in found))
    return found


def _week(week: date, rows: list[Any], positive: str, fewest: int) -> ModelWeek:
    calls = [row.called == positive for row in rows if row.called]
    judged = [
        reported.Judged(
            row.patient_key,
            row.standing == Standing.COUNTED,
            row.reference == positive,
            row.reference == row.called,
        )
        for row in rows
        if row.called and row.standing in (Standing.COUNTED, Standing.UNCERTAIN)
    ]
    tally = WeeklyTally(week=week)
    reported.add_figures(tally, judged)
    return ModelWeek(
        week,
        len(rows),
        sum(calls) / len(calls) if len(calls) >= fewest else None,
        len(rows) - len(calls) if len(rows) >= fewest else None,
        tally,
    )
