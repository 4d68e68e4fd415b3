"""How a pull handles objects that arrive late, twice or never.

Whole pulls are tested in e2e/test_pulls.py.
"""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from classifier.models import Delivery, Process, PullItem, RequestedSeries, Upload
from classifier.services.integrations import pulling, receiving
from tests.support import nodes
from tests.support.pacs import instance


@pytest.fixture
def pacs(archive):
    archive.start().studies = [instance(1), instance(2)]
    return nodes.add(archive, "--send-results")


def routes():
    return list(Upload.objects.values_list("route", flat=True))


def move_again_after_the_receiver_restarted():
    Process.objects.update(started_at=timezone.now())
    for _ in range(2):
        PullItem.objects.update(not_before=None)
        nodes.deliver()


def test_every_image_of_a_series_that_comes_a_day_late_is_pulled(pacs, archive, admin):
    nodes.pull(admin, archive, "ACC0001")
    PullItem.objects.update(state="failed", answered_at=F("answered_at") - timedelta(1))
    RequestedSeries.objects.update(used_at=F("used_at") - timedelta(1))
    nodes.arrive(instance(1))
    nodes.arrive(instance(1, "lateral", SeriesInstanceUID="2.25.25"))
    assert (routes(), PullItem.objects.get().state) == (["pull", "pull"], "fetched")


def test_the_copy_that_a_second_try_brings_is_pulled_too(pacs, archive, admin):
    nodes.pull(admin, archive, "ACC0001")
    move_again_after_the_receiver_restarted()
    assert len(archive.moved) == 2
    for _ in range(2):
        nodes.arrive(instance(1))
    assert not Delivery.objects.exists()


def test_all_that_a_discarded_pull_asked_for_is_pulled(pacs, archive, admin):
    admin.delete(f"/api/v1/pulls/{nodes.pull(admin, archive, 'ACC0001', 'ACC0002')}/")
    for number in (1, 2):
        nodes.arrive(instance(number))
    assert routes() == ["pull", "pull"]


def test_an_archive_that_marks_what_it_moves_sends_everything_else_live(pacs, archive, admin):
    nodes.pull(admin, archive, "ACC0001")
    nodes.arrive(instance(1), moved_for="PACS")
    nodes.arrive(instance(1, "lateral", SeriesInstanceUID="2.25.25"))
    assert routes() == ["pull", "live"]


def test_a_report_does_not_stand_in_for_the_missing_x_ray(pacs, archive, admin, settings):
    nodes.pull(admin, archive, "ACC0001")
    PullItem.objects.update(state="failed")
    receiving.receive(pacs, None, data := instance(1, "report"), len(data), settings.DICOM_AET)
    assert "1 of its chest series did not arrive" in PullItem.objects.get(state="failed").reason


def test_a_study_that_keeps_stopping_the_receiver_is_given_up(pacs, archive, admin, monkeypatch):
    monkeypatch.setattr(pulling, "MOST_INTERRUPTIONS", 2)
    pull = nodes.pull(admin, archive, "ACC0001")
    for _ in range(2):
        move_again_after_the_receiver_restarted()
    assert admin.json(f"pulls/{pull}/")["status"] == "done"
    assert "own receiver stopped 2 times" in PullItem.objects.get(state="failed").reason


def test_a_pull_from_a_node_that_cannot_be_queried_fails_with_that_reason(pacs, archive, admin):
    archive.server.contexts = [
        each for each in archive.server.contexts if "Query" not in each.abstract_syntax.name
    ]
    pull = admin.json(f"pulls/{nodes.pull(admin, archive, 'ACC0001', fetch=False)}/")
    assert (pull["status"], "allow Query/Retrieve" in pull["reason"]) == ("failed", True)
    assert admin.json(f"peers/{pacs.pk}/")["problem"] == ""


def test_a_study_that_is_on_its_way_does_not_bring_an_erased_patient_back(pacs, archive, admin):
    case = nodes.arrive(instance(1, "lateral"))
    nodes.pull(admin, archive, "ACC0001")
    admin.delete(f"/api/v1/cases/{case.uuid}/patient/")

    _, status, _ = receiving.receive(pacs, None, data := instance(1), len(data))

    assert (status, routes()) == (0, [])


@pytest.mark.parametrize("state", ["failed", "incomplete"])
def test_repeating_a_look_up_fetches_nothing_until_its_list_is_confirmed(pacs, archive, admin, state):
    pull = pacs.pulls.create(user=admin.user, status="done")
    pull.items.create(accession="ACC0001", state=state)

    admin.post(pull.get_absolute_url())
    nodes.deliver()

    assert (admin.json(f"pulls/{pull.pk}/")["counts"]["found"], archive.moved) == (1, [])
