"""Lays out a chart of estimates over time, with their intervals, which a page draws as SVG at any width."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import floor

from classifier.stats.intervals import Estimate

# The vertical axis starts at a multiple of one fifth, and ends at 1.
AXIS_STEPS = 5


@dataclass(frozen=True)
class Point:
    """One period's estimate. Positions are SVG percentages, measured from the left and from the top."""

    number: int
    name: str
    estimate: Estimate
    x: str
    y: str
    low: str
    high: str


@dataclass(frozen=True)
class SeriesChart:
    points: list[Point]
    """A point for each period whose estimate is defined."""
    lines: list[tuple[Point, Point]]
    """The pairs of points that a line joins, because their periods are adjacent."""
    ticks: list[tuple[float, str]]
    """The value and position of each label on the vertical axis."""
    names: list[str]
    """The names of all the periods, oldest first."""


def lay_out(periods: Iterable[tuple[int, str, Estimate]]) -> SeriesChart:
    """Return the layout for periods that are each given as a number, a name and an estimate.

    The numbers of adjacent periods differ by one. A gap of any length takes the space of one period, so
    that a wrong date does not squeeze the other points.
    """
    ordered = sorted(periods, key=lambda period: period[0])
    steps = (min(later[0] - earlier[0], 2) for earlier, later in pairwise(ordered))
    places = list(accumulate(steps, initial=0))
    lowest = min((each.low for _, _, each in ordered if each.low is not None), default=0)
    bottom = min(floor(lowest * AXIS_STEPS), AXIS_STEPS - 1) / AXIS_STEPS

    def height(value: float) -> str:
        return f"{(1 - value) / (1 - bottom):z.1%}"

    points = [
        Point(
            number,
            name,
            each,
            f"{(place + 0.5) / (places[-1] + 1):.1%}",
            *map(height, (each.value, each.low, each.high)),
        )
        for (number, name, each), place in zip(ordered, places, strict=False)
        if each.value is not None and each.low is not None and each.high is not None
    ]
    return SeriesChart(
        points,
        [(earlier, later) for earlier, later in pairwise(points) if later.number - earlier.number == 1],
        [(value, height(value)) for value in (1, (1 + bottom) / 2, bottom)],
        [name for _, name, _ in ordered],
    )
