"""The weekly figures against radiology reports."""

import datetime
import html
import re

import pytest

from classifier.models import Case, ReportedWeek, StaleDay, WeeklyTally
from classifier.radiology.incoming import ReportStatus
from classifier.services.cases import erasure
from classifier.services.monitoring import watch
from classifier.services.monitoring.watch import check_films
from classifier.services.site import backup
from tests.support.reported import MONDAY, images, report, reported

FIGURES = ("agreement", "sensitivity", "specificity")


@pytest.fixture
def sighted(admin):
    admin.post("/account/read-blind/", {"reads_blind": "false"})
    return admin


def week(person, by="all", **group):
    (row,) = person.json("monitoring/", by=by, **group)["results"]
    return row


def shares(row):
    return [row[name] and (row[name]["value"], row[name]["n"]) for name in FIGURES]


def test_each_group_has_its_figures_and_uncertain_mentions_are_apart(sighted):
    reported(10, 0.8, station="One", site="North")
    reported(30, 0.9, 6, "absent", station="Two", site="North")
    reported(5, 1, 1, "uncertain", station="Two", site="North")
    report(images(["covid19"] * 10, device="Other"), "present")
    reported(7, 0, is_sample=True)
    images(["normal"] * 3)
    check_films()

    everything = week(sighted)
    assert (everything["films"], everything["reports"], everything["uncertain_reports"]) == (58, 55, 5)
    assert shares(everything) == [(45 / 50, 50), (18 / 20, 20), (27 / 30, 30)]
    assert shares(week(sighted, "device", name="Acme")) == [(35 / 40, 40), (0.8, 10), (0.9, 30)]
    assert shares(week(sighted, "site", name="North")) == [(35 / 40, 40), (0.8, 10), (0.9, 30)]
    room = week(sighted, "room", name="Acme (One)")
    assert shares(room) == [(0.8, 10), (0.8, 10), (None, 0)]
    # This is Wilson's interval for 8 of 10.
    assert (room["sensitivity"]["low"], room["sensitivity"]["high"]) == pytest.approx(
        (0.490, 0.943), abs=1e-3
    )


def test_a_week_links_to_the_same_figures_on_the_dashboard(sighted):
    reported(12, 0.75, one_patient=True)
    reported(20, 0.9)
    reported(30, 0.9, 6, "absent")
    reported(9, 0, device="Other")
    reported(9, 0, -1)
    page = sighted.text("/monitoring/", {"device": "Acme"})
    query = html.unescape(re.findall(rf'href="/dashboard/\?([^"]*date_from={MONDAY}[^"]*)"', page)[0])

    assert sighted.get(f"/dashboard/?{query}").status_code == 200
    metrics = sighted.get(f"/api/v1/metrics/?{query}").json()
    row = sighted.json("monitoring/", by="device", name="Acme")["results"][0]
    for name, theirs in zip(FIGURES, ("accuracy", "sensitivity", "specificity"), strict=True):
        assert row[name] == pytest.approx(metrics[theirs])
    assert row["agreement"]["n"] == 62


def test_the_figures_follow_late_corrected_withdrawn_and_erased_reports(sighted):
    cases = images(["pneumonia"] * 4)
    check_films()
    assert (week(sighted)["reports"], shares(week(sighted))) == (0, [None] * 3)
    report(cases, "present")
    assert shares(week(sighted)) == [(1, 4), (1, 4), (None, 0)]
    report(cases[:1], "absent", status=ReportStatus.CORRECTED)
    assert shares(week(sighted)) == [(0.75, 4), (1, 3), (0, 1)]
    report(cases[:1], "absent", status=ReportStatus.WITHDRAWN)
    assert shares(week(sighted)) == [(1, 3), (1, 3), (None, 0)]
    erasure.erase(None, Case.objects.filter(pk__in=[case.pk for case in cases[1:]]))
    check_films()
    assert (week(sighted)["reports"], ReportedWeek.objects.count()) == (0, 0)


def test_a_backup_leaves_out_what_a_restored_site_counts_again():
    assert {ReportedWeek, WeeklyTally}.isdisjoint(backup.kept_models())


def test_a_small_group_is_hidden_from_a_blind_reader(reviewer, sighted):
    reported(19, 1)
    reported(3, 1, label="uncertain")
    row = week(reviewer)
    assert (row["reports"], row["uncertain_reports"], shares(row)) == (22, None, [None] * 3)
    assert shares(week(sighted))[0] == (1, 19)
    page = reviewer.text("/monitoring/")
    assert ("Switch off “Read blind”" in page, '<circle cx="50.0%' in page, "100.0%" in page) == (
        True,
        False,
        False,
    )
    reported(1, 1)
    assert shares(week(reviewer))[0] == (1, 20)
    assert "hidden-weeks" not in reviewer.text("/monitoring/")


def test_the_page_leads_to_importing_and_then_charts_old_reports(reviewer):
    images(["normal"], 600)
    check_films()
    assert ">Import reports</a>" in reviewer.text("/monitoring/")
    for number in range(3):
        reported(20, 0.9, 7 * number)
    page = reviewer.text("/monitoring/")
    assert ">Import reports</a>" not in page
    # Agreement and sensitivity have three points each, and specificity has none.
    assert page.count("<title>Week from") == 6
    assert "extracted from radiology reports" in page


def test_a_bulk_change_is_counted_over_several_rounds_from_the_newest_week(db, monkeypatch):
    monkeypatch.setattr(watch, "IMAGES_A_ROUND", 10)
    report([case for number in range(5) for case in images(["normal"] * 6, 7 * number)], "absent")
    counted = WeeklyTally.objects.filter(by="all", reports=6)
    assert (counted.count(), counted.last().week) == (3, MONDAY + datetime.timedelta(14))
    check_films()
    assert (counted.count(), StaleDay.objects.count()) == (5, 0)
