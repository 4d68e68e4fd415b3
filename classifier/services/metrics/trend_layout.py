"""Positions a trend's points, so that a template can draw them as SVG that fits any width."""

from dataclasses import dataclass
from itertools import pairwise

from classifier.services.metrics.trend import Period, Trend
from classifier.stats.positions import BOTTOM, TOP, positions_of

FIGURES = ("kappa", "sensitivity", "specificity")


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
    positions, bottom = positions_of({period.number: getattr(period, figure) for period in periods})
    points = [Point(period, *positions[period.number]) for period in periods if period.number in positions]
    lines = [pair for pair in pairwise(points) if pair[1].period.number - pair[0].period.number == 1]
    return Chart(figure, points, lines, [(1, TOP), (bottom, BOTTOM)])
