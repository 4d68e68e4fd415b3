"""Radiology reports that arrive by HL7 and DICOM."""

import io
import ssl
from dataclasses import replace
from uuid import uuid4

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError
from django.utils import timezone

from classifier.dicomnet.tables import REPORT_CLASSES
from classifier.models import (
    CaseReport,
    Peer,
    Process,
    PullItem,
    RadiologyReport,
    ReportRoute,
    ReportTally,
    Traffic,
)
from classifier.radiology import values
from classifier.radiology.hl7 import messages, server
from classifier.radiology.hl7.acknowledgements import Verdict
from classifier.radiology.hl7.framing import Frame
from classifier.services.integrations import hl7_receiving, receiving
from classifier.services.monitoring import operations
from classifier.services.radiology import intake
from classifier.services.site import health
from tests.support import committed, nodes, pacs
from tests.support.authorities import Authority
from tests.support.report_messages import Sender, dataset, message, oru, pid, serving, structured_report
from tests.support.servers import free_port, until

STOW = 'multipart/related; type="application/dicom"; boundary=xyz'


@pytest.fixture(scope="module")
def template(django_db_setup, django_db_blocker, tmp_path_factory):
    with django_db_blocker.unblock():
        return committed.make_template(tmp_path_factory.mktemp("template"))


@pytest.fixture
def shared_database(template, db, tmp_path):
    """Give the test and the receiver's threads one database that really commits."""
    with committed.new_database(tmp_path, template):
        yield


def tallies():
    return dict(ReportTally.objects.values_list("outcome", "count"))


def send(data, **details):
    _, status, reason = receiving.receive(Peer.objects.get(), None, data, len(data), **details)
    assert not status
    return reason


def test_an_hl7_report_labels_its_case_and_a_repeat_changes_nothing(archive):
    nodes.add(archive)
    case = nodes.arrive(pacs.instance(1))
    sent = oru(1), oru(1, control="AGAIN"), message(pid(), kind="ADT^A08")

    assert {hl7_receiving.receive("127.0.0.1", Frame(each)) for each in sent} == {(Verdict.ACCEPTED, "")}
    assert CaseReport.objects.get(case=case).labels["effusion"] == "present"
    assert tallies() == {"matched": 1, "not_a_report": 1}


def test_refused_messages_are_counted_and_listed_with_their_sender(admin):
    for frame in (Frame(message(pid())), Frame(oru(), is_too_large=True)):
        assert hl7_receiving.receive("127.0.0.1", frame)[0] == Verdict.REFUSED

    page = admin.text("/connections/")
    assert tallies() == {"malformed": 1, "too_large": 1}
    assert ("An HL7 sender at 127.0.0.1" in page, values.TOO_LARGE in page, "PLANTED" in page) == (1, 1, 0)


@pytest.mark.parametrize("error", [OperationalError, KeyError])
def test_a_message_that_cannot_be_stored_must_be_sent_again(shared_database, settings, monkeypatch, error):
    def fail(*_):
        raise error("PLANTED")

    settings.HL7_PORT = 0
    with serving(hl7_receiving.listen()) as port, Sender(port) as sender:
        with monkeypatch.context() as patch:
            patch.setattr(intake.matching, "link", fail)
            assert sender.send(oru()) == ["AR", "M1", hl7_receiving.NOT_STORED]
        assert not RadiologyReport.objects.exists()

        assert sender.send(oru()) == ["AA", "M1"]
        assert RadiologyReport.objects.count() == 1


def test_with_an_authority_an_hl7_sender_needs_a_certificate(
    shared_database, settings, tmp_path, monkeypatch
):
    authority, refusals = Authority(tmp_path), []
    monkeypatch.setattr(hl7_receiving.Hl7Site, "note_refusal", lambda _, __, reason: refusals.append(reason))
    files = tmp_path / "server.pem", tmp_path / "server.key", authority.certificate
    settings.HL7_TLS_CERT, settings.HL7_TLS_KEY, settings.HL7_TLS_CA = map(str, files)
    context = ssl.create_default_context(cafile=authority.certificate)

    with serving(hl7_receiving.listen()) as port:
        with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"), Sender(port, context) as stranger:
            stranger.link.recv(1)
        assert until(lambda: refusals) == [server.UNTRUSTED]
        context.load_cert_chain(*files[:2])
        with Sender(port, context) as sender:
            assert sender.send(oru()) == ["AA", "M1"]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"HL7_PORT": 0}, "off until CXRWEB_HL7_PORT is set"),
        ({"HL7_SENDERS": ["*"]}, "is not an IP address"),
        ({"HL7_TLS_KEY": "key.pem"}, "needs a certificate"),
        ({"HL7_TLS_CERT": "missing.pem"}, "No such file"),
    ],
)
def test_the_receiver_says_why_it_cannot_start(site, settings, changes, advice):
    for name, value in ({"HL7_PORT": free_port()} | changes).items():
        setattr(settings, name, value)

    with pytest.raises(CommandError, match=advice):
        call_command("hl7")


def test_a_stopped_hl7_receiver_is_reported_once_it_has_run(admin, settings):
    settings.HL7_PORT = 2575
    assert "hl7" not in [each.name for each in health.checks()]
    Process.objects.create(id=uuid4(), part="hl7", host="test", pid=1, seen_at=timezone.now())
    assert "Not running" not in admin.text("/connections/")

    Process.objects.update(state=Process.State.STOPPED)

    assert "The HL7 receiver is not running." in admin.text("/status/")
    assert "<code>cxrweb hl7</code>" in admin.text("/connections/")
    assert admin.get("/readyz").json()["hl7"] is False
    assert "hl7" in [each.subject for each in operations.troubles()]


def test_a_radiologists_sr_from_a_node_labels_its_case(archive):
    nodes.add(archive)
    case = nodes.arrive(pacs.instance(1))

    for data in (structured_report(), structured_report(), structured_report(2, CompletionFlag="PARTIAL")):
        send(data)

    assert CaseReport.objects.get(case=case).labels["effusion"] == "present"
    assert tallies() == {"matched": 1, "preliminary": 1}
    outcomes = Traffic.objects.filter(reason__contains="radiologist").values_list("outcome", flat=True)
    assert sorted(outcomes) == ["dropped", "repeated", "stored"]


@pytest.mark.parametrize("sop_class", REPORT_CLASSES)
def test_our_own_result_never_comes_back_as_a_report(new_archive, sop_class):
    archive = new_archive([sop_class])
    nodes.add(archive, "--send-results")
    archive.start()
    nodes.scored_live("pneumonia", pacs.instance(1))
    nodes.deliver()
    (result,), file = archive.received, io.BytesIO()
    # A PACS may coerce the header, and a user may verify the report there.
    del result.Manufacturer, result.ContributingEquipmentSequence
    result.VerificationFlag, result.VerifyingObserverSequence = (
        "VERIFIED",
        [dataset(VerifyingObserverName="A")],
    )
    result.save_as(file, enforce_file_format=True)

    send(file.getvalue())

    assert (RadiologyReport.objects.count(), tallies()) == (0, {})


def test_a_report_that_a_pull_brings_is_kept_but_is_not_one_of_its_images(archive, admin):
    nodes.add(archive)
    archive.studies = [pacs.instance(1)]
    archive.start()
    nodes.pull(admin, archive, "ACC0001")

    send(structured_report(1), moved_for="CXRWEB")

    assert send(structured_report(2), moved_for="CXRWEB") == receiving.NOT_ASKED_FOR
    assert RadiologyReport.objects.get().accessions == ["ACC0001"]
    assert [outcome for _, _, outcome, _ in PullItem.objects.get().arrivals] == ["dropped"]


def test_stow_takes_a_report_only_from_a_nodes_account_or_a_reviewer(archive, clinician, outsider, reviewer):
    nodes.add(archive)
    Peer.objects.update(account=clinician.user)

    for number, person in enumerate((clinician, outsider, reviewer), 1):
        assert (
            person.post("/dicomweb/studies", pacs.multipart(structured_report(number)), STOW).status_code
            == 200
        )

    assert [each.accessions for each in RadiologyReport.objects.order_by("pk")] == [["ACC0001"], ["ACC0003"]]
    assert Traffic.objects.get(outcome="dropped").reason == receiving.MAY_NOT_REPORT


@pytest.mark.parametrize(
    ("name", "outcomes", "is_read"),
    [
        ("dcm4che-oru-text.hl7", {"waiting": 1}, True),
        ("dcm4che-oru-cda.hl7", {"waiting": 1}, True),
        ("dcm4che-oru-pdf.hl7", {"other_examination": 1}, False),
        ("hapi-oru-ct-chest.hl7", {"other_examination": 3}, False),
        ("linuxforhealth-oru-multiline.hl7", {"other_examination": 1}, False),
        ("uscore-chest-xray-report.json", {"no_identifier": 1}, False),
        ("microsoft-stu3-dxa.json", {"other_examination": 1}, False),
        ("microsoft-chest-xray.ccda", {"waiting": 1}, True),
        ("pydicom-reportsi.dcm", {"preliminary": 1}, False),
    ],
)
def test_each_public_sample_has_the_right_outcome(shared, archive, reviewer, name, outcomes, is_read):
    data = (shared / "reports" / "messages" / name).read_bytes()

    if name.endswith(".hl7"):
        assert hl7_receiving.receive("127.0.0.1", Frame(data))[0] == Verdict.ACCEPTED
    elif name.endswith(".dcm"):
        nodes.add(archive)
        send(data)
    else:
        kind = "application/fhir+json" if name.endswith(".json") else "application/xml"
        assert reviewer.post("/api/v1/radiology-reports/", data, kind).status_code == 200

    assert tallies() == outcomes
    assert any(each.extracted for each in RadiologyReport.objects.all()) == is_read


def test_the_public_pdf_sample_is_unreadable_if_it_is_a_chest_report(shared, site):
    (report,) = messages.read((shared / "reports" / "messages" / "dcm4che-oru-pdf.hl7").read_bytes())

    assert intake.receive([replace(report, examination="XR Chest")], ReportRoute.HL7) == ["pdf"]
