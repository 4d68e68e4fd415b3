import datetime

from classifier.stats.intervals import Estimate
from classifier.stats.weekly_chart import WEEK, lay_out

MONDAY = datetime.date(2026, 3, 2)
SHARE = Estimate(0.9, 0.7, 1.0, 30)


def test_a_gap_of_any_length_takes_one_place_and_breaks_the_line():
    chart = lay_out(
        {MONDAY - 5000 * WEEK: SHARE, MONDAY: SHARE, MONDAY + WEEK: SHARE, MONDAY + 2 * WEEK: Estimate()}
    )
    assert [mark.x for mark in chart.marks] == ["10.0%", "50.0%", "70.0%"]
    assert [(first.week, second.week) for first, second in chart.links] == [(MONDAY, MONDAY + WEEK)]


def test_the_axis_starts_below_the_lowest_interval():
    chart = lay_out({MONDAY: SHARE})
    assert chart.ticks == [(1, "0.0%"), (0.8, "50.0%"), (0.6, "100.0%")]
    assert [(mark.high, mark.y, mark.low) for mark in chart.marks] == [("0.0%", "25.0%", "75.0%")]
