"""Lays out a chart of a weekly proportion with intervals, which a page draws as SVG at any width."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from classifier.stats.intervals import Estimate
from classifier.stats.positions import BOTTOM, MIDDLE, TOP, positions_of

WEEK = timedelta(7)


@dataclass(frozen=True)
class Mark:
    """One week's estimate. Positions are SVG percentages, measured from the left and from the top."""

    week: date
    estimate: Estimate
    x: str
    y: str
    low: str
    high: str


@dataclass(frozen=True)
class WeeklyChart:
    marks: list[Mark]
    links: list[tuple[Mark, Mark]]
    """The pairs of marks for consecutive weeks, which are joined by a line."""
    ticks: list[tuple[float, str]]
    """The value and position of each label on the vertical axis."""


def lay_out(weeks: Mapping[date, Estimate]) -> WeeklyChart:
    """Return the chart's layout, with the weeks in order."""
    numbered = {week.toordinal() // 7: week for week in weeks}
    positions, bottom = positions_of({number: weeks[week] for number, week in numbered.items()})
    marks = [Mark(numbered[number], weeks[numbered[number]], *each) for number, each in positions.items()]
    links = [(earlier, later) for earlier, later in pairwise(marks) if later.week - earlier.week == WEEK]
    return WeeklyChart(marks, links, [(1, TOP), ((1 + bottom) / 2, MIDDLE), (bottom, BOTTOM)])
