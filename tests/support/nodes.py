"""DICOM nodes for the tests that run in one process. Results go to them over real sockets."""

import hashlib
from datetime import timedelta
from uuid import UUID, uuid4

from django.core.management import call_command
from django.db.models import F
from django.utils import timezone

from classifier.models import Case, Delivery, Peer, Process, Pull
from classifier.services.integrations import dispatcher, receiving
from tests.support import records


def add(archive, *options, name="PACS"):
    call_command("add_peer", name, "--aet", name, "--host", "127.0.0.1", "--port", archive.port, *options)
    return Peer.objects.get(name=name)


def arrive(data, sender="PACS", **details):
    """Take a file in as the receiver does, and return its case."""
    _, status, reason = receiving.receive(Peer.objects.get(name=sender), None, data, len(data), **details)
    assert not status, reason
    return Case.objects.with_file(hashlib.sha256(data).hexdigest()).get()


def scored_live(label, data, sender="PACS"):
    """Give an image from a DICOM node a chosen result, and resend it to queue the result's delivery."""
    records.scored(label, case=arrive(data, sender))
    return arrive(data, sender)


def deliver():
    """Run all pending deliveries and pulls immediately, as the sweep's threads would."""
    receiver = {"part": "receiver", "host": "test", "pid": 1, "seen_at": timezone.now()}
    Process.objects.update_or_create(pk=UUID(int=1), defaults=receiver)
    for kind in (Peer, Delivery):
        kind.objects.update(not_before=None)
    Pull.objects.update(not_before=F("not_before") - timedelta(1))
    for work, destination in list(dispatcher.due()):
        dispatcher.run(work, destination, uuid4())


def filed_under(archive):
    """Return the patient id and study of each object that the node has received."""
    return sorted((each.PatientID, each.StudyInstanceUID) for each in archive.received)


def pull(admin, archive, *accessions, fetch=True):
    asked = {"peer": "PACS", "accessions": accessions}
    pull_id = admin.post("/api/v1/pulls/", asked, "application/json").json()["id"]
    # Each round gives a turn to one of the node's pulls.
    turns = range(Pull.objects.count())
    for _ in turns:
        deliver()
    if fetch:
        moved = len(archive.moved)
        assert admin.post(f"/api/v1/pulls/{pull_id}/fetch/").status_code == 202
        for _ in turns:
            deliver()
        assert len(archive.moved) > moved
    return pull_id
