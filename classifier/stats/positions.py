"""Positions a series of estimates with intervals, which a page draws as SVG at any width."""

from collections.abc import Mapping
from itertools import pairwise
from math import floor

from classifier.stats.intervals import Estimate

# The vertical axis starts at a multiple of one fifth, and ends at 1.
AXIS_STEPS = 5
TOP, MIDDLE, BOTTOM = "0.0%", "50.0%", "100.0%"


def positions_of(estimates: Mapping[int, Estimate]) -> tuple[dict[int, tuple[str, ...]], float]:
    """Return the x, y, low and high percentages of each defined estimate, and the axis's lowest value.

    The keys number the periods, and adjacent periods differ by one. A gap of any length takes the space of
    one period, so that a wrong date does not squeeze the other points.
    """
    order = sorted(estimates)
    places = dict.fromkeys(order[:1], 0)
    for earlier, later in pairwise(order):
        places[later] = places[earlier] + min(later - earlier, 2)
    width = max(places.values(), default=0) + 1
    lowest = min((each.low for each in estimates.values() if each.low is not None), default=0)
    bottom = min(floor(lowest * AXIS_STEPS), AXIS_STEPS - 1) / AXIS_STEPS

    def height(value: float) -> str:
        return f"{(1 - value) / (1 - bottom):z.1%}"

    return {
        number: (f"{(place + 0.5) / width:.1%}", *map(height, (each.value, each.low, each.high)))
        for number, place in places.items()
        if (each := estimates[number]).value is not None and each.low is not None and each.high is not None
    }, bottom
