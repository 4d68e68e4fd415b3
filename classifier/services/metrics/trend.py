"""Kappa, sensitivity and specificity for each week, month or quarter, for the dashboard's overview."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from classifier.services.metrics.columns import CountedCases
from classifier.services.metrics.subgroups import figures_of
from classifier.stats.intervals import Estimate
from classifier.stats.series_chart import SeriesChart, lay_out

MOST_PERIODS = 26
# Longer periods are used if the shorter ones would have fewer cases than this on average.
FEWEST_PER_PERIOD = 10
# This share of the cases is ignored at each end of the date range, so that a wrong date cannot stretch it.
STRAY_DATES = 0.01


@dataclass(frozen=True)
class Unit:
    """A length of period. Its periods are numbered consecutively."""

    name: str
    number_of: Callable[[date], int]
    name_of: Callable[[int], str]


def _week_name(number: int) -> str:
    monday = date.fromordinal(7 * number + 1)
    return f"{monday.day} {monday:%b %Y}"


def _month_number(day: date) -> int:
    return 12 * day.year + day.month - 1


UNITS = (
    Unit("week", lambda day: (day.toordinal() - 1) // 7, _week_name),
    Unit("month", _month_number, lambda number: f"{date(number // 12, number % 12 + 1, 1):%b %Y}"),
    Unit("quarter", lambda day: _month_number(day) // 3, lambda number: f"Q{number % 4 + 1} {number // 4}"),
)


@dataclass(frozen=True)
class Period:
    number: int
    """The period's position in the calendar. Adjacent periods differ by one."""
    name: str
    """For example "Q2 2026" or "May 2026". A week is named after its Monday."""
    kappa: Estimate
    sensitivity: Estimate
    specificity: Estimate


@dataclass(frozen=True)
class Trend:
    unit: str
    periods: list[Period]
    """The latest periods that have cases, oldest first."""

    def charts(self) -> dict[str, SeriesChart]:
        """Return a chart for each figure that is defined in at least two periods."""
        charts = {
            figure: lay_out((each.number, each.name, getattr(each, figure)) for each in self.periods)
            for figure in ("kappa", "sensitivity", "specificity")
        }
        return {figure: chart for figure, chart in charts.items() if len(chart.points) > 1}


def trend_of(cases: CountedCases, smallest: int = 1) -> Trend:
    """Measure the cases in each period, leaving out the periods that have fewer than `smallest` cases.

    The cases need a `date` column. Every label but the first counts as positive, so the three classes give
    the sensitivity and specificity for any pneumonia.
    """
    if not len(cases.confirmed):
        return Trend(UNITS[0].name, [])
    days = np.fromiter(map(date.toordinal, cases.columns["date"]), np.int64, len(cases.confirmed))
    unit = _unit_for(days)
    distinct, places = np.unique(days, return_inverse=True)
    numbers = np.array([unit.number_of(date.fromordinal(day)) for day in distinct.tolist()])[places]
    found, sizes = np.unique(numbers, return_counts=True)
    shown = found[sizes >= smallest][-MOST_PERIODS:].tolist()
    periods = [
        Period(number, unit.name_of(number), **figures_of(cases, numbers == number, first_positive=1))
        for number in shown
    ]
    return Trend(unit.name, periods)


def _unit_for(days: NDArray[np.int64]) -> Unit:
    """Return the shortest unit that divides the date range into few enough, and large enough, periods."""
    ends = np.quantile(days, [STRAY_DATES, 1 - STRAY_DATES], method="nearest")
    first, last = map(date.fromordinal, ends.tolist())
    most = min(MOST_PERIODS, max(1, len(days) // FEWEST_PER_PERIOD))
    return next((unit for unit in UNITS if unit.number_of(last) - unit.number_of(first) < most), UNITS[-1])
