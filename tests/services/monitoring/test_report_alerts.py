"""Tests of alerts for a fall in agreement with reports. tests/stats/test_falls.py uses simulated sites."""

import datetime

import pytest

from classifier.models import Alert, ModelVersion, Validation
from classifier.radiology.incoming import ReportStatus
from classifier.services.monitoring import devices
from classifier.services.monitoring import reported as stored
from classifier.services.monitoring.watch import check_films
from classifier.stats import falls
from tests.support import records
from tests.support.reported import MONDAY, images, report, reported


@pytest.fixture(autouse=True)
def without_drift_detection(monkeypatch):
    """Turn off drift detection, which would raise its own alerts for these changing results."""
    monkeypatch.setattr(devices, "check", lambda room: None)


def history():
    return list(Alert.objects.order_by("pk").values_list("subject", "ending"))


def activate(name):
    version = records.version(name)
    ModelVersion.objects.update(active=False)
    ModelVersion.objects.filter(pk=version.pk).update(active=True)


@pytest.fixture
def fallen(db):
    reported(200, 0.9)
    cases = reported(60, 0.5, 7)
    assert history() == [("sensitivity", "")]
    return cases


def test_a_fall_is_announced_once_and_leads_to_its_images(fallen, reviewer):
    negatives = reported(30, 0.9, 8, "absent")
    reported(20, 0.5, 8)
    (alert,) = reviewer.json("alerts/")["results"]
    assert (alert["kind"], alert["station"]) == ("report_agreement", None)
    assert alert["since"] in (str(MONDAY), str(MONDAY + datetime.timedelta(7)))
    assert "Sensitivity has fallen across the site." in alert["message"]
    assert "in about 50% of the images" in alert["message"]
    assert "against about 90% before" in alert["message"]
    assert set(fallen[5:]) <= set(Alert.objects.get().cases.all()) - set(negatives)
    assert "Compare them with their reports" in reviewer.text("/monitoring/")
    reviewer.post(f"/monitoring/alerts/{alert['id']}/validate/")
    assert Validation.objects.get().filters == f"alert={alert['id']}"


def test_a_fall_in_specificity_is_announced(db):
    reported(200, 0.9, label="absent")
    reported(80, 0.5, 7, "absent")
    assert history() == [("specificity", "")]


def test_a_rise_in_prevalence_is_not_a_fall(db):
    reported(50, 0.6)
    reported(400, 0.95, 0, "absent")
    reported(200, 0.6, 7)
    assert history() == []


def test_a_fall_clears_when_it_is_over_and_can_be_announced_again(fallen):
    reported(150, 0.9, 14)
    assert history() == [("sensitivity", "cleared")]
    reported(20, 0.9, 21)
    reported(60, 0.5, 28)
    assert history() == [("sensitivity", "cleared"), ("sensitivity", "")]


def test_a_fall_stays_open_after_its_baseline_has_left_the_window(fallen, monkeypatch):
    monkeypatch.setattr(stored, "MOST_WEEKS", 3)
    monkeypatch.setattr(falls, "MOST_RESULTS", 200)
    for number in range(2, 6):
        reported(80, 0.5, 7 * number)
    assert len(stored.latest_outcomes(records.version().pk)) == 240
    assert history() == [("sensitivity", "")]


@pytest.mark.parametrize(("ending", "quiet", "loud"), [("accept", 0.5, 0.05), ("mended", 0.9, 0.5)])
def test_an_admin_says_which_share_is_the_baseline(fallen, admin, ending, quiet, loud):
    assert "Accept as the new normal" in admin.text("/monitoring/")
    assert admin.post(f"/api/v1/alerts/{Alert.objects.get().pk}/{ending}/").status_code == 200
    reported(1, 1, 13)
    reported(100, quiet, 14)
    assert len(history()) == 1
    reported(60, loud, 21)
    assert history()[1:] == [("sensitivity", "")]


@pytest.mark.parametrize("status", [ReportStatus.CORRECTED, ReportStatus.WITHDRAWN])
def test_a_fall_clears_if_the_reports_behind_it_were_wrong(fallen, status):
    report(fallen, "uncertain", status=status)
    assert history() == [("sensitivity", "cleared")]


def test_a_fall_in_one_room_names_it_and_raises_nothing_else_even_once_accepted(admin):
    for station in ("One", "Two"):
        reported(200, 0.9, station=station)
    reported(60, 0.9, 7, station="One")
    reported(150, 0.4, 7, station="Two")
    reported(10, 0.4, 8, station="Two")
    alert = Alert.objects.get(kind="report_agreement")
    assert (alert.device, alert.station) == ("Acme", "Two")
    assert "Sensitivity has fallen for Acme (Two)." in alert.message
    admin.post(f"/monitoring/alerts/{alert.pk}/end/")
    reported(100, 0.4, 14, station="Two")
    assert history() == [("sensitivity in Acme (Two)", "accepted")]


def test_a_fall_in_every_room_is_one_alert_about_the_site(db):
    stations = ("One", "Two", "Three", "Four")
    for station in stations:
        reported(100, 0.9, station=station)
    for day in range(7, 11):
        for station in stations:
            reported(20, 0.55, day, station=station)
    assert history() == [("sensitivity", "")]


def test_one_patients_daily_images_count_once_a_week(db):
    reported(200, 0.9)
    reported(40, 0, 7, one_patient=True)
    assert history() == []


def test_each_model_has_its_own_baseline(fallen):
    activate("second")
    reported(100, 0.5, 14, version="second")
    assert history() == [("sensitivity", "cleared")]
    activate("first")
    reported(10, 0.5, 21)
    assert history() == [("sensitivity", "cleared"), ("sensitivity", "")]


def test_old_reports_count_by_study_date_and_not_by_arrival(db):
    reported(200, 0.9, 14)
    reported(100, 0.5, 7)
    reported(200, 0.9, 0)
    assert history() == []


def test_a_fall_in_old_reports_waits_for_current_ones(db):
    current = images(["normal", "pneumonia"] * 5, 300)
    check_films()
    reported(200, 0.9)
    reported(60, 0.5, 7)
    assert history() == []
    report(current, "present")
    assert history() == [("sensitivity", "")]
