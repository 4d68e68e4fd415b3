"""Waiting results survive refusals, switching off, pauses and retention, unless a user discards them."""

from datetime import timedelta

import pydicom
import pytest
from django.utils import timezone
from pydicom import uid

from classifier.models import AuditEvent, Case, Peer, SiteSettings, Webhook
from classifier.services.cases import retention
from classifier.services.integrations import dispatcher
from classifier.services.shared import events, files
from tests.support import nodes, records
from tests.support.nodes import deliver, scored_live
from tests.support.pacs import faults_in, instance

CAPTURE, THREE_D = uid.SecondaryCaptureImageStorage, uid.Comprehensive3DSRStorage
OLDER = (uid.ComprehensiveSRStorage, uid.EnhancedSRStorage, uid.BasicTextSRStorage)


def classes_at(archive):
    return [each.SOPClassUID for each in archive.received]


def tally(admin):
    return admin.json("peers/")["results"][0]["deliveries"]


@pytest.mark.parametrize("report_class", OLDER, ids=lambda each: each.name)
def test_a_report_falls_back_to_a_class_that_the_node_accepts(new_archive, tmp_path, report_class):
    archive = new_archive((CAPTURE, *OLDER[OLDER.index(report_class) :])).start()
    nodes.add(archive, "--send-results")
    scored_live("covid19", instance(1))
    deliver()

    assert classes_at(archive) == [report_class, CAPTURE]
    pydicom.dcmwrite(
        path := tmp_path / "report.dcm", archive.received[0], implicit_vr=True, enforce_file_format=True
    )
    assert faults_in(path) == []
    assert "COVID-19" in str(archive.received[0])
    assert "80.0" in str(archive.received[0])


def test_a_class_that_is_negotiated_and_then_refused_falls_back_too(archive):
    archive.start().refusals = {THREE_D: 0x0122}
    nodes.add(archive, "--send-results")
    scored_live("covid19", instance(1))
    deliver()
    assert classes_at(archive) == [OLDER[0], CAPTURE]


def test_the_heat_map_goes_although_no_report_can(new_archive, admin):
    nodes.add(archive := new_archive((CAPTURE,)).start(), "--send-results")
    scored_live("covid19", instance(1))
    deliver()

    assert classes_at(archive) == [CAPTURE]
    assert (tally(admin)["done"], tally(admin)["waiting"]) == (0, 1)


@pytest.mark.parametrize("status", [0xC000, 0xA700])
def test_a_refused_result_has_been_seen_by_nobody(archive, reviewer, status):
    archive.start().status = status
    nodes.add(archive, "--send-results")
    case = scored_live("covid19", instance(1))
    deliver()

    assert archive.received
    assert reviewer.read(case, "normal").json()["blind"]
    assert not AuditEvent.objects.filter(action="sent").exists()


def test_switching_results_off_keeps_waiting_results(archive, admin):
    nodes.add(archive, "--send-results")
    scored_live("covid19", instance(1))
    nodes.add(archive.start())
    deliver()
    assert (archive.received, tally(admin)["waiting"]) == ([], 1)

    nodes.add(archive, "--send-results")
    deliver()
    assert len(archive.received) == 2


def test_a_paused_node_is_not_called_and_loses_nothing(archive, admin):
    archive.start().studies = [instance(2)]
    peer = nodes.add(archive, "--send-results")
    admin.post(f"/connections/peers/{peer.pk}/pause/", {"pause": ""})
    scored_live("covid19", instance(1))
    pull = nodes.pull(admin, archive, "ACC0002", fetch=False)
    nodes.add(archive, "--send-results")
    assert (list(dispatcher.due()), tally(admin)["paused"]) == ([], 1)

    assert not admin.post(f"/api/v1/peers/{peer.pk}/resume/").json()["paused"]
    deliver()

    assert (len(archive.received), admin.json(f"pulls/{pull}/")["counts"]["found"]) == (2, 1)


def test_a_paused_webhook_keeps_its_events(admin):
    webhook = Webhook.objects.create(url="http://127.0.0.1:9/")
    admin.post(webhook.get_absolute_url(), {"pause": ""})
    events.announce(events.Event.Kind.ALERT, [1])
    assert list(dispatcher.due()) == []

    admin.post(f"/api/v1/webhooks/{webhook.pk}/resume/")
    assert [destination for _, destination in dispatcher.due()] == [webhook]


def test_removing_a_node_says_what_would_be_lost_first(archive, admin, clinician):
    peer = nodes.add(archive, "--send-results", "--clinician", "clinician")
    scored_live("covid19", instance(1))

    page = admin.post(f"/connections/peers/{peer.pk}/remove/", follow=True).text
    assert Peer.objects.exists()
    assert "Results that have not been sent: 1" in page
    assert "Clinicians who will lose access to its images: 1" in page
    assert admin.delete(f"/api/v1/peers/{peer.pk}/").json()["confirm_with"] == "discard"

    assert admin.delete(f"/api/v1/peers/{peer.pk}/?discard=true").status_code == 204
    assert (Peer.objects.count(), Case.objects.count()) == (0, 1)


def test_a_node_that_receives_anothers_results_cannot_be_removed(archive, admin):
    peer = nodes.add(archive)
    nodes.add(archive, "--results-to", "PACS", name="DEVICE")
    assert "results of DEVICE" in admin.delete(f"/api/v1/peers/{peer.pk}/?discard=true").json()["detail"]


def test_only_the_chosen_results_are_discarded(archive, admin):
    peer = nodes.add(archive, "--send-results")
    held, _ = scored_live("covid19", instance(1)), scored_live("covid19", instance(2))
    admin.patch(f"/api/v1/cases/{held.uuid}/", {"patient_id": "P9"}, "application/json")
    url = f"/connections/peers/{peer.pk}/discard/"
    assert "Nothing was discarded" in admin.post(url, follow=True).text

    assert "Results discarded: 1" in admin.post(url, {"states": "held"}, follow=True).text
    admin.patch(f"/api/v1/cases/{held.uuid}/", {"patient_id": "MRN0001"}, "application/json")
    archive.start()
    deliver()

    assert {each.PatientID for each in archive.received} == {"MRN0002"}


def apply_retention():
    SiteSettings.objects.update(keep_originals_days=1)
    Case.objects.update(created_at=timezone.now() - timedelta(days=2))
    retention.remove_old_originals()
    return [files.exists(case.original_key) for case in Case.objects.order_by("pk")]


def test_retention_waits_for_a_result_that_needs_the_original(archive):
    nodes.add(archive, "--send-results")
    scored_live("covid19", instance(1))
    records.scored(data=instance(2))
    assert apply_retention() == [True, False]

    archive.start()
    deliver()

    assert (len(archive.received), apply_retention()) == (2, [False, False])


def test_a_live_image_is_answered_although_retention_had_removed_its_file(archive):
    nodes.add(archive.start(), "--send-results")
    records.scored(data=instance(1))
    assert apply_retention() == [False]

    nodes.arrive(instance(1))
    deliver()

    assert (len(archive.received), apply_retention()) == (2, [False])


def test_a_stale_page_neither_reroutes_nor_discards_what_it_did_not_show(archive, admin):
    peer = nodes.add(archive)
    stale = admin.get(peer.get_absolute_url()).context["mark"]
    nodes.add(archive, "--send-results")
    scored_live("covid19", instance(1))
    shown_at = timezone.now().isoformat()
    scored_live("covid19", instance(2))

    form = {"name": "PACS", "aet": "PACS", "host": "127.0.0.1", "sends": "nothing", "shown": stale}
    assert "Nothing was saved" in admin.post(peer.get_absolute_url(), form, follow=True).text
    admin.post(f"/connections/peers/{peer.pk}/discard/", {"states": "waiting", "before": shown_at})

    assert (Peer.objects.get().sends, tally(admin)["waiting"]) == ("all", 1)
