"""Lays out a chart of a weekly proportion with intervals, which a page draws as SVG at any width."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from classifier.stats.intervals import Estimate

WEEK = timedelta(7)
AXIS_STEPS = 5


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
    """Return the chart's layout, with the weeks in order.

    A gap of any length takes the space of one week, so that one wrong date cannot distort the axis.
    """
    order = sorted(weeks)
    places = dict.fromkeys(order[:1], 0)
    for earlier, later in pairwise(order):
        places[later] = places[earlier] + (1 if later - earlier == WEEK else 2)
    width = max(places.values(), default=0) + 1
    lowest = min((each.low for each in weeks.values() if each.low is not None), default=0)
    floor = min(int(lowest * AXIS_STEPS), AXIS_STEPS - 1) / AXIS_STEPS

    def height(share: float) -> str:
        return f"{(1 - share) / (1 - floor):.1%}"

    marks = [
        Mark(week, each, f"{(place + 0.5) / width:.1%}", *map(height, (each.value, each.low, each.high)))
        for week, place in places.items()
        if (each := weeks[week]).value is not None and each.low is not None and each.high is not None
    ]
    links = [(earlier, later) for earlier, later in pairwise(marks) if later.week - earlier.week == WEEK]
    return WeeklyChart(marks, links, [(share, height(share)) for share in (1, (1 + floor) / 2, floor)])
