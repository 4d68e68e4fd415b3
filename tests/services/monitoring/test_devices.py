"""Tests of drift alerts, using synthetic feature summaries. benchmarks/monitoring.py uses real X-rays."""

import datetime
import itertools

import numpy as np
import pytest
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from classifier.models import (
    Alert,
    Backfill,
    Case,
    FeatureSummary,
    ModelVersion,
    Patient,
    Prediction,
    Validation,
    WeeklyTally,
)
from classifier.services.monitoring.watch import check_films
from classifier.services.worker import backfill
from classifier.stats import drift
from tests.support import phantom, records

MONDAY = datetime.date(2026, 3, 2)
AXES = np.random.default_rng(0).normal(size=(30, 512))
NUMBERS = itertools.count(1)


def summaries(random, count, look=0):
    places = random.normal(size=(count, len(AXES))) * np.linspace(1, 0.2, len(AXES))
    places[:, 10] += look
    return np.square(4 + 0.2 * places @ AXES)


def add(
    count, day, device="Old", look=0, covid19=0.05, version="first", one_patient=False, p_normal=0.5, **facts
):
    random, by = np.random.default_rng(next(NUMBERS)), records.version(version)
    numbers = [next(NUMBERS) for _ in range(count)]
    keys = numbers[:1] * count if one_patient else numbers
    Patient.objects.bulk_create(map(Patient, set(keys)))
    facts |= {"status": "scored", "device": device, "site": "North", "date": MONDAY + datetime.timedelta(day)}
    facts |= {"confirmed_since": timezone.now()} if "confirmed_label" in facts else {}
    cases = Case.objects.bulk_create(
        Case(sha256=str(n), patient_key=key, **facts) for n, key in zip(numbers, keys, strict=True)
    )
    shares = {
        "p_normal": p_normal,
        "p_pneumonia": 0.4 * (1 - p_normal),
        "p_covid19": 0.6 * (1 - p_normal),
        "uncertain": False,
    }
    predictions = Prediction.objects.bulk_create(
        Prediction(
            case=case,
            version=by,
            label="covid19" if (at * covid19) % 1 + covid19 >= 1 else "normal",
            **shares,
        )
        for at, case in enumerate(cases)
    )
    FeatureSummary.objects.bulk_create(
        FeatureSummary(prediction=each, filters=filters.astype("<f2").tobytes(), strangeness=0.5)
        for each, filters in zip(predictions, summaries(random, count, look), strict=True)
    )
    Case.objects.filter(result=None).update(
        result=Subquery(Prediction.objects.filter(case=OuterRef("pk")).values("pk"))
    )
    check_films()
    return cases


@pytest.fixture
def steady(db):
    for day in range(6):
        add(15, day)
        add(15, day, "Other")
    assert not Alert.objects.exists()


def test_a_change_of_look_names_the_device_and_the_day_and_opens_its_films(steady, reviewer):
    changed = add(20, 10, look=4) + add(20, 11, look=4)

    (alert,) = reviewer.json("alerts/")["results"]
    assert (alert["kind"], alert["device"], alert["since"]) == ("drift", "Old", "2026-03-12")
    assert "Old at North are unlike its earlier ones. They look different" in alert["message"]
    assert reviewer.json("cases/", alert=alert["id"])["count"] == len(changed)
    assert alert["message"] in reviewer.text("/dashboard/")
    reviewer.post(f"/monitoring/alerts/{alert['id']}/validate/")
    reviewer.post(f"/validations/{Validation.objects.get().pk}/act/", {"do": "start"})
    assert {member.case for member in Validation.objects.get().members.all()} == set(changed)


def test_a_new_device_that_calls_much_covid19_is_held_to_the_site(steady):
    add(40, 10, "Like the rest")
    add(40, 10, "New", covid19=0.45)
    alert = Alert.objects.get()
    assert (alert.kind, alert.device) == ("new_device", "New")
    assert "Called COVID-19: about 45%, against under 5%." in alert.message


@pytest.mark.parametrize("device", ["Old", "New"])
@pytest.mark.parametrize(("ending", "quiet", "loud"), [("accept", 4, 0), ("mended", 0, 4)])
def test_an_ended_alert_says_what_is_normal_from_then_on(steady, admin, device, ending, quiet, loud):
    add(40, 10, device, look=4)
    admin.post(f"/api/v1/alerts/{Alert.objects.get().pk}/{ending}/")
    add(40, 11, device, look=quiet)
    assert Alert.objects.count() == 1
    add(40, 12, device, look=loud)
    assert Alert.objects.filter(ending="").get().since == MONDAY + datetime.timedelta(12)


@pytest.mark.parametrize(
    "harmless", [{"one_patient": True}, {"version": "second"}, {"is_sample": True}, {"view": "LL"}]
)
def test_what_is_no_change_of_the_device_raises_nothing(steady, harmless):
    add(40, 10, look=4, **harmless)
    assert not Alert.objects.exists()


def test_films_are_in_order_of_study_date_and_not_of_arrival(db):
    add(40, 30, look=4)
    add(40, 0)
    assert Alert.objects.get().since == MONDAY + datetime.timedelta(30)


def test_a_change_in_the_dicom_facts_is_named(db):
    add(40, 0, view="PA", age=50)
    add(40, 1, view="AP", age=3)
    assert "AP views: over 95%, against under 5%. Children: over 95%" in Alert.objects.get().message


def test_falling_agreement_is_an_alert_until_it_recovers(db):
    add(100, 0, confirmed_label="normal", confirmed_by="import")
    add(60, 1, confirmed_label="pneumonia", confirmed_by="import")
    assert "under 5% of images, against about 95%" in Alert.objects.get(kind="agreement", ending="").message
    add(60, 2, confirmed_label="normal", confirmed_by="import")
    assert Alert.objects.get().ending == "cleared"


def test_runs_without_a_change_seldom_look_as_if_they_had_one():
    random = np.random.default_rng(1)
    runs = (
        (summaries(random, size), {"flag": (random.random(size) < 0.3) * 1.0})
        for size in random.integers(40, 200, 150)
    )
    assert not any(drift.find_drift(*run) for run in runs)


def test_the_weekly_figures_are_exact_and_only_small_groups_are_hidden_from_blind_users(reviewer, admin):
    def week(person):
        (row,) = person.json("monitoring/", by="device", name="Old")["results"]
        return row["films"], row["covid19"]

    admin.post("/account/read-blind/", {"reads_blind": "false"})
    add(19, 0, covid19=1)
    assert (week(reviewer), week(admin)) == ((19, None), (19, 1))
    assert ["while you read blind</td>" in each.text("/monitoring/") for each in (reviewer, admin)] == [
        True,
        False,
    ]
    add(1, 6, covid19=0)
    assert week(reviewer) == (20, 19 / 20)
    add(9, 6, covid19=0)
    assert week(reviewer) == (29, 19 / 29)

    for number in range(1, 16):
        add(20, 7 * number, covid19=0)
    assert set(WeeklyTally.objects.filter(week__gt=MONDAY).values_list("covid19", "abnormal")) == {(0, 0)}
    assert "<polyline" in reviewer.text("/monitoring/")
    Case.objects.all().delete()
    check_films()
    assert not WeeklyTally.objects.exists()


def test_rooms_with_one_make_and_model_are_watched_separately(reviewer):
    rooms = ("Room 1", "Room 2", "Room 3")
    for day, room in itertools.product(range(3), rooms):
        add(20, day, station=room)
    for room in rooms:
        add(25, 10, station=room, look=4 * (room == "Room 2"))

    (alert,) = reviewer.json("alerts/")["results"]
    assert (alert["kind"], alert["device"], alert["station"]) == ("drift", "Old", "Room 2")
    assert reviewer.json("cases/", alert=alert["id"])["count"] == 25
    assert reviewer.json("monitoring/", by="room", name="Old (Room 2)")["results"][0]["films"] == 25
    assert reviewer.json("monitoring/", by="device", name="Old")["results"][0]["films"] == 75
    assert "Old (Room 3)" in reviewer.text("/monitoring/")


def test_the_station_comes_from_the_header_and_stays_out_of_the_device_and_the_export(admin):
    tags = {"Manufacturer": "Acme", "StationName": "STMARYS_XR2", "DeviceSerialNumber": "778899"}
    case = records.scored(data=phantom.dicom(records.SMALL_FILM, **tags))
    assert (case.device, case.station) == ("Acme", "STMARYS_XR2, serial 778899")
    export = admin.text("/api/v1/export/")
    assert ("Acme" in export, "STMARYS" in export, "778899" in export) == (True, False, False)


@pytest.mark.parametrize(("look", "kinds"), [(4, []), (8, ["new_device"])])
def test_a_room_is_compared_with_its_images_from_before_stations_were_recorded(db, look, kinds):
    add(60, 0, look=4)
    add(300, 0, "Other")
    add(40, 5, station="Room 1", look=look)
    assert [alert.kind for alert in Alert.objects.filter(station="Room 1")] == kinds


def test_a_change_that_was_accepted_for_a_whole_make_stays_accepted_in_its_rooms(db):
    Alert.objects.create(kind="drift", device="Old", since=MONDAY + datetime.timedelta(5), ending="accepted")
    add(40, 0, station="Room 1")
    add(40, 5, station="Room 1", look=4)
    assert Alert.objects.count() == 1


def activate(name, **fields):
    version = records.version(name)
    ModelVersion.objects.update(active=False)
    ModelVersion.objects.filter(pk=version.pk).update(active=True, **fields)
    return version


@pytest.mark.parametrize("look", [0, 4])
def test_a_threshold_keeps_the_baseline_and_is_not_itself_drift(db, look):
    add(60, 0, covid19=0)
    base = records.version()
    # Every image is now called abnormal, although the base version would still call it normal.
    calibration = {**base.manifest["calibration"], "threshold": 0.01}
    activate("keen", origin="operating_point", parent=base, manifest={"calibration": calibration})
    add(40, 5, version="keen", covid19=1, look=look, p_normal=0.98)
    assert [alert.since for alert in Alert.objects.all()] == [MONDAY + datetime.timedelta(5)] * bool(look)
    assert not Backfill.objects.exists()


def test_a_new_model_rescores_the_baseline_and_says_that_detection_is_paused(reviewer):
    baseline = add(60, 0)
    second = activate("second")
    add(40, 5, version="second", look=4)
    assert "Drift detection is paused for Old" in reviewer.text("/monitoring/")
    backfill.stop(reviewer.user, second)  # this stops only the scoring of past cases that an admin started
    jobs = Backfill.objects.filter(version=second).values_list("after", "last")
    assert sorted(jobs) == [(case.pk - 1, case.pk) for case in baseline]

    # One image's files are lost, so the worker cannot score it.
    for case, filters in zip(baseline[1:], summaries(np.random.default_rng(0), 59), strict=True):
        prediction = records.predict(case, "normal", by=second)
        FeatureSummary.objects.create(prediction=prediction, filters=filters.astype("<f2").tobytes())
    Backfill.objects.all().delete()
    check_films()
    assert Alert.objects.get().since == MONDAY + datetime.timedelta(5)
    assert "is paused" not in reviewer.text("/monitoring/")
    assert not Backfill.objects.exists()


def test_closing_an_alert_that_is_already_closed_says_so(admin):
    alert = Alert.objects.create(kind="drift", since=MONDAY)
    admin.post(f"/api/v1/alerts/{alert.pk}/accept/")
    page = admin.post(f"/monitoring/alerts/{alert.pk}/end/", {"mended": ""}, follow=True).text
    assert ("has already closed this alert" in page, "has been closed" in page) == (True, False)
    assert admin.post(f"/api/v1/alerts/{alert.pk}/mended/").status_code == 409
    assert Alert.objects.get().ending == "accepted"


def test_a_case_whose_date_or_room_changes_leaves_its_old_row(db):
    moved, erased, _ = add(3, 0)
    for day, case in itertools.product((7, 14), (moved, erased)):
        Case.objects.filter(pk=case.pk).update(date=MONDAY + datetime.timedelta(day))
    Case.objects.filter(pk=erased.pk).delete()
    check_films()
    counts = WeeklyTally.objects.filter(by="all").values_list("week", "films")
    assert dict(counts) == {MONDAY: 1, MONDAY + datetime.timedelta(14): 1}
    Case.objects.filter(pk=moved.pk).update(station="Room 1")
    check_films()
    assert WeeklyTally.objects.get(by="room").films == 1
