"""Positions a trend's points, so that a template can draw them as SVG that fits any width."""

from dataclasses import dataclass
from itertools import pairwise
from math import floor

from classifier.services.metrics.trend import Period, Trend
from classifier.stats.intervals import Estimate

FIGURES = ("kappa", "sensitivity", "specificity")
# The vertical axis starts at a multiple of one fifth.
AXIS_STEPS = 5


@dataclass(frozen=True)
class Point:
    """One period's figure and its interval. Positions are SVG percentages, from the left and the top."""

    period: Period
    x: str
    y: str
    low: str
    high: str


@dataclass(frozen=True)
class Chart:
    figure: str
    points: list[Point]
    lines: list[tuple[Point, Point]]
    """The pairs of points that a line joins, because their periods are adjacent."""
    ticks: list[tuple[float, str]]
    """Each value that is labelled on the vertical axis, with its position."""


def lay_out(trend: Trend) -> list[Chart]:
    """Return a chart for each figure that is defined in at least two periods."""
    charts = (_chart(trend.periods, figure) for figure in FIGURES)
    return [chart for chart in charts if len(chart.points) > 1]


def _chart(periods: list[Period], figure: str) -> Chart:
    # A run of missing periods takes up one place, so that a wrong date does not squeeze the other points.
    places = [0]
    for earlier, later in pairwise(periods):
        places.append(places[-1] + min(later.number - earlier.number, 2))
    estimates: list[Estimate] = [getattr(period, figure) for period in periods]
    lowest = min((each.low for each in estimates if each.low is not None), default=0)
    bottom = min(floor(lowest * AXIS_STEPS), AXIS_STEPS - 1) / AXIS_STEPS

    def height(value: float) -> str:
        return f"{(1 - value) / (1 - bottom):z.1%}"

    points = [
        Point(period, f"{(place + 0.5) / (places[-1] + 1):.1%}", *map(height, (it.value, it.low, it.high)))
        for period, place, it in zip(periods, places, estimates, strict=False)
        if it.value is not None and it.low is not None and it.high is not None
    ]
    lines = [pair for pair in pairwise(points) if pair[1].period.number - pair[0].period.number == 1]
    return Chart(figure, points, lines, [(value, height(value)) for value in (1, bottom)])
