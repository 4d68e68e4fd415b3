"""Tests the detection of falls in agreement, on the simulated sites of benchmarks/report_alerts.py."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import report_alerts as simulation
from benchmarks.report_alerts import COMMON, RARE, UNEVEN, USUAL
from classifier.stats import fall_review, falls
from classifier.stats.fall_review import Measure

SEEDS = range(500_000, 500_030)


def run_of(*parts):
    """Return results from one room, with evenly spread errors, for each (count, proportion correct) pair."""
    right = np.concatenate([np.diff((np.arange(count + 1) * share).round()) > 0 for count, share in parts])
    return right, np.zeros(len(right), int)


@pytest.mark.parametrize("room", [None, 0])
def test_a_fall_from_90_to_70_percent_is_found_within_150_positive_reports(room):
    counts = [simulation.reports_to_alert(seed, COMMON, room=room, past=15_000) for seed in SEEDS]
    assert np.mean(np.array(counts) <= 150) >= 0.9


@pytest.mark.parametrize(("before", "during"), [(RARE, COMMON), (UNEVEN, UNEVEN)])
def test_a_year_without_a_fall_raises_at_most_one_alert(before, during):
    assert simulation.false_alerts(SEEDS[0], before, during) <= 1


def test_a_shift_to_a_room_that_was_always_worse_is_not_a_fall():
    right = np.r_[run_of((100, 0.5))[0], run_of((900, 0.95))[0], run_of((200, 0.5))[0]]
    rooms = np.repeat([1, 0, 1], [100, 900, 200])
    assert falls.find_fall(right, rooms, 10) is None
    with_new_room = np.repeat([1, 0, 2], [100, 900, 200])
    assert falls.find_fall(right, with_new_room, 10).start == pytest.approx(1000, abs=20)


def test_a_dip_that_is_over_is_ignored_and_does_not_hide_a_later_fall():
    past = [(500, 0.9), (600, 0.5), (1000, 0.9)]
    assert falls.find_fall(*run_of(*past), 10) is None
    fall = falls.find_fall(*run_of(*past, (80, 0.6)), 10)
    assert (fall.start, fall.before) == (pytest.approx(2100, abs=10), pytest.approx(0.9, abs=0.02))


def test_a_small_fall_is_ignored_however_certain_it_is():
    assert falls.find_fall(*run_of((10_000, 0.9), (10_000, 0.85)), 10) is None


def test_a_partial_recovery_does_not_end_a_fall():
    baseline = falls.Baseline(0.9, {})
    assert falls.find_recovery(*run_of((500, 0.5), (500, 0.8)), baseline) is None
    assert falls.find_recovery(*run_of((500, 0.5), (500, 0.9)), baseline) == pytest.approx(500, abs=20)


def test_a_lasting_fall_is_announced_once_and_never_clears():
    fallen = USUAL.fallen(Measure.SENSITIVITY, 0.2, room=0)
    outcomes = simulation.simulate(SEEDS[0], (USUAL, 20_000), (fallen, 90_000))
    alerts = [each for _, each in simulation.alerts_in(outcomes, 20_000, 1000)]
    assert [(each.measure, each.room) for each in alerts] == [("sensitivity", 0)]


def test_an_alert_about_the_site_gives_way_to_one_about_the_only_room_that_fell():
    fallen = USUAL.fallen(Measure.SENSITIVITY, 0.4, room=0)
    outcomes = simulation.simulate(SEEDS[0], (USUAL, 20_000), (fallen, 5000))
    (of_room,) = fall_review.review(outcomes, [], 0).new
    of_site = replace(of_room, room=None)
    (again,) = fall_review.review(outcomes, [of_site], 0).new
    assert again.room == 0
    assert fall_review.review(outcomes, [of_site, again], 0).over == [of_site]
