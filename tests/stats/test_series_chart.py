from classifier.stats.intervals import Estimate
from classifier.stats.series_chart import lay_out

SHARE = Estimate(0.9, 0.7, 1.0, 30)


def test_a_gap_of_any_length_takes_one_place_and_breaks_the_line():
    chart = lay_out([(5002, "d", Estimate()), (5001, "c", SHARE), (5000, "b", SHARE), (0, "a", SHARE)])
    assert [point.x for point in chart.points] == ["10.0%", "50.0%", "70.0%"]
    assert [(first.name, second.name) for first, second in chart.lines] == [("b", "c")]
    assert chart.names == ["a", "b", "c", "d"]


def test_the_axis_starts_below_the_lowest_interval():
    chart = lay_out([(0, "a", SHARE)])
    assert chart.ticks == [(1, "0.0%"), (0.8, "50.0%"), (0.6, "100.0%")]
    assert [(point.high, point.y, point.low) for point in chart.points] == [("0.0%", "25.0%", "75.0%")]
