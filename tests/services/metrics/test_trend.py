"""The overview's trend and its sensitivity and specificity, checked against scikit-learn and SciPy."""

import re
from datetime import date, timedelta

import msgspec
import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from classifier.labels import LABELS
from classifier.models import Case, KeptHeadline
from classifier.services.metrics import kept
from classifier.services.metrics.columns import CountedCases
from classifier.services.metrics.trend import trend_of
from tests.support import records
from tests.support.report_texts import PNEUMONIA, case_with

MONDAY = date(2026, 1, 5)


def cases_on(days, confirmed=None, predicted=None):
    alternating = np.arange(len(days)) % 2
    return CountedCases(
        LABELS,
        alternating if confirmed is None else confirmed,
        alternating if predicted is None else predicted,
        np.arange(len(days)),
        {"date": np.array(days, object)},
    )


def daily(days, per_day=2):
    return [MONDAY + timedelta(day) for day in range(days) for _ in range(per_day)]


@pytest.mark.parametrize(
    ("days", "unit", "first", "last"),
    [
        (daily(14), "week", "5 Jan 2026", "12 Jan 2026"),
        (daily(182), "week", "5 Jan 2026", "29 Jun 2026"),
        (daily(200), "month", "Jan 2026", "Jul 2026"),
        (daily(900), "quarter", "Q1 2026", "Q2 2028"),
        # Weeks would have seven cases each.
        (daily(56, per_day=1), "month", "Jan 2026", "Mar 2026"),
        # A wrong date gets its own period, and does not change the unit.
        ([date(1900, 1, 1), *daily(70)], "week", "1 Jan 1900", "9 Mar 2026"),
        # Only the latest 26 periods are shown.
        (daily(3640), "quarter", "Q3 2029", "Q4 2035"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_length_of_a_period_follows_from_the_dates(days, unit, first, last):
    trend = trend_of(cases_on(days))

    assert (trend.unit, trend.periods[0].name, trend.periods[-1].name) == (unit, first, last)


def test_each_period_has_the_figures_of_its_own_cases():
    random, days = np.random.default_rng(0), daily(21, per_day=10)
    confirmed, predicted = random.integers(-1, 3, len(days)), random.integers(0, 3, len(days))

    periods = trend_of(cases_on(days, confirmed, predicted)).periods

    for period, truth, called in zip(periods, np.split(confirmed, 3), np.split(predicted, 3), strict=True):
        assert period.kappa.value == pytest.approx(cohen_kappa_score(truth[truth >= 0], called[truth >= 0]))
        for found, hits in (
            (period.sensitivity, called[np.isin(truth, (1, 2))] != 0),
            (period.specificity, called[np.isin(truth, (-1, 0))] == 0),
        ):
            wilson = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
            assert (found.value, found.low, found.high) == pytest.approx((hits.mean(), *wilson))


def test_a_line_does_not_bridge_a_week_without_cases():
    days = [MONDAY + timedelta(weeks=week) for week in (0, 1, 4) for _ in range(20)]

    chart = trend_of(cases_on(days)).charts()["sensitivity"]

    assert [(point.x, point.y) for point in chart.points] == [
        (x, "0.0%") for x in ("12.5%", "37.5%", "87.5%")
    ]
    assert chart.lines == [tuple(chart.points[:2])]
    # The Wilson interval of 10 in 10 starts at 0.7225, on an axis from 0.6 to 1.
    assert (chart.ticks[-1][0], chart.points[0].low) == (0.6, "69.4%")


def test_a_single_period_is_not_a_trend():
    assert trend_of(cases_on(daily(7))).charts() == trend_of(cases_on([])).charts() == {}


@pytest.fixture
def two_weeks(site):
    """Store 24 cases. The model detects 10 of the 12 with pneumonia, and clears 8 of the other 12."""
    pairs = [("covid19", "pneumonia")] * 2 + [("pneumonia", "pneumonia")] * 3 + [("normal", "covid19")]
    pairs += [("normal", "normal")] * 3 + [("normal", "other_finding")] + [("covid19", "other_finding")] * 2
    for week in (0, 1):
        for called, confirmed in pairs:
            records.scored(called, confirmed, facts={"date": MONDAY + timedelta(weeks=week)})


@pytest.mark.parametrize("target", ["classes", "pneumonia"])
def test_the_overview_gives_sensitivity_and_specificity_for_pneumonia(two_weeks, reviewer, target):
    response = reviewer.get("/dashboard/", {"target": target})

    assert re.search(r'id="sensitivity".*?"big">83\.3% <small[^>]*>55\.2% to 95\.3%', response.text, re.S)
    assert re.search(r'id="specificity".*?"big">66\.7% <small[^>]*>39\.1% to 86\.2%', response.text, re.S)
    periods = response.context["headline"].trend.periods
    assert [(each.sensitivity.value, each.specificity.value) for each in periods] == [
        pytest.approx((5 / 6, 4 / 6))
    ] * 2
    assert response.text.count('class="series"') == 3
    assert "trend" not in reviewer.json("metrics/", target=target)


def test_a_large_site_caches_the_trend_and_ignores_a_cache_without_one(two_weeks, reviewer, monkeypatch):
    monkeypatch.setattr(kept, "LARGE_SITE", 3)
    kept.refresh()
    cached = reviewer.get("/dashboard/")
    stored = msgspec.json.decode(KeptHeadline.objects.get(target="classes").headline)
    del stored["trend"]
    KeptHeadline.objects.update(headline=msgspec.json.encode(stored).decode())
    fresh = reviewer.get("/dashboard/")

    assert (bool(cached.context["counted_at"]), fresh.context["counted_at"]) == (True, None)
    assert cached.context["trend_charts"] == fresh.context["trend_charts"] != []


def test_a_small_period_is_left_out_if_it_could_reveal_hidden_results(reviewer):
    for week, count in ((0, 20), (1, 19)):
        keys = [case_with(PNEUMONIA).pk for _ in range(count)]
        Case.objects.filter(pk__in=keys).update(date=MONDAY + timedelta(weeks=week))

    found = reviewer.get("/dashboard/", {"reference": "report"}).context["headline"]

    assert (found.summary.n, [period.name for period in found.trend.periods]) == (39, ["5 Jan 2026"])
