"""Tests how pages behave when a site has too many cases to read them all for each request."""

from datetime import timedelta

import pytest
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.migrations import Migration
from django.utils import timezone

from classifier.models import Case, KeptHeadline
from classifier.services import blinding
from classifier.services.metrics import kept
from classifier.services.metrics.cohort import Cohort
from classifier.services.metrics.headline import headline
from classifier.services.reading import worklist
from classifier.services.shared import counting
from classifier.services.worker import upkeep
from tests.support import records
from tests.support.report_texts import PNEUMONIA, case_with


@pytest.fixture
def large(site, monkeypatch):
    monkeypatch.setattr(kept, "LARGE_SITE", 3)
    monkeypatch.setattr(kept, "FEW_REPORTS", 0)
    case_with(PNEUMONIA)
    for called, confirmed in [("normal",) * 2, ("covid19",) * 2, ("normal", "pneumonia"), ("covid19", "")]:
        records.scored(called, confirmed)
    kept.refresh()


@pytest.mark.parametrize(("target", "source"), kept.KEPT.values())
def test_the_kept_figures_are_those_that_a_reviewer_would_be_counted(large, reviewer, target, source):
    cohort = Cohort(blinding.visible_cases(reviewer.user), target=target, source=source)

    assert kept.recall(target, source)[0] == headline(cohort)


def test_kept_figures_say_so_and_never_stand_in_for_a_filter_or_outlast_the_sweep(large, reviewer):
    records.scored("normal", "normal")

    def counted(**query):
        context = reviewer.get("/dashboard/", query).context
        return context["headline"].summary.n, bool(context["counted_at"])

    assert counted() == (3, True)
    assert (counted(reference="report"), counted(reference="pcr")) == ((1, True), (0, False))
    assert counted(now="true") == counted(version="first") == (4, False)
    KeptHeadline.objects.update(counted_at=timezone.now() - timedelta(days=1))
    assert counted() == (4, False)
    kept.refresh()
    assert counted() == (4, True)


def test_a_small_site_is_always_counted_afresh(site):
    records.scored("normal", "normal")
    kept.refresh()
    assert kept.recall("classes") is None


def test_a_long_list_is_counted_as_far_as_it_is_followed(reviewer, monkeypatch):
    monkeypatch.setattr(counting, "REACH", 26)
    for _ in range(28):
        records.queued()

    assert "26+ cases" in reviewer.text("/cases/")
    assert "Show all" not in reviewer.text("/cases/")
    assert "26\N{EN DASH}28 of 28<" in reviewer.text("/cases/", {"page": 2})
    assert reviewer.json("cases/")["count"] == 28


def test_a_reader_comes_to_every_case_though_only_a_stretch_is_shuffled(reviewer, monkeypatch):
    monkeypatch.setattr(worklist, "STRETCH", 2)
    cases, read = {records.scored() for _ in range(7)}, []
    while following := worklist.next_cases(worklist.current_session(reviewer.user)):
        reviewer.read(following[0], "normal")
        read.append(following[0])
    assert (set(read), len(read)) == (cases, 7)


def test_the_list_of_models_is_shown_first_and_measured_afterwards(large, admin):
    first = admin.get("/models/?target=pneumonia")
    assert [figures for _, figures in first.context["rows"]] == [None]
    assert "readiness" not in first.context
    assert 'hx-get="/models/?target=pneumonia"' in first.text

    later = admin.get("/models/?target=pneumonia", headers={"HX-Request": "true"})
    assert later.context["rows"][0][1].n > 0
    assert "readiness" in later.context
    assert 'hx-trigger="load"' not in later.text


def test_a_clinician_with_very_many_uploads_sees_the_same_cases(clinician, admin, monkeypatch):
    own, withheld, _ = records.scored(by=clinician), records.scored(by=clinician), records.scored(by=admin)
    withheld.uploads.update(shows_case=False)

    for many in (100, 1):
        monkeypatch.setattr("classifier.models.cases.MANY_UPLOADS", many)
        assert list(blinding.visible_cases(clinician.user)) == [own]
        assert list(Case.objects.withheld_from(clinician.user)) == [withheld]


def test_sqlite_gets_full_statistics_whenever_the_site_has_doubled_or_migrated(
    site, monkeypatch, django_assert_num_queries
):
    if connection.vendor == "postgresql":  # It keeps its own.
        with django_assert_num_queries(0):
            upkeep.refresh_statistics()
        return
    monkeypatch.setattr(upkeep, "FEWEST_TO_ANALYSE", 0)
    counted = []
    for added in (2, 1, 2):
        for _ in range(added):
            records.queued()
        upkeep.refresh_statistics()
        with connection.cursor() as cursor:
            cursor.execute("SELECT stat FROM sqlite_stat1 WHERE idx = 'by_date'")
            counted.append(int(cursor.fetchone()[0].split()[0]))

    assert counted == [2, 2, 5]

    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM sqlite_stat1")  # This is what rebuilding a table does to its statistics.
        emit_post_migrate_signal(0, False, "default", plan=[(Migration("rebuild", "classifier"), False)])
        assert cursor.execute("SELECT stat FROM sqlite_stat1 WHERE idx = 'by_date'").fetchall()

        # If the process is stopped before it has renewed them, the sweep does so later.
        cursor.execute("DELETE FROM sqlite_stat1")
        with monkeypatch.context() as stopped:
            stopped.setattr(upkeep, "refresh_statistics", lambda: None)
            emit_post_migrate_signal(0, False, "default", plan=[(Migration("rebuild", "classifier"), False)])
        upkeep.refresh_statistics()
        assert cursor.execute("SELECT stat FROM sqlite_stat1 WHERE idx = 'by_date'").fetchall()
