"""Films that a PACS sends, by C-STORE or STOW-RS. They take the same intake as an upload."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from django.conf import settings
from django.db import connection

from classifier.dicomnet import receiver
from classifier.dicomnet.sorting import Sorted, sort
from classifier.dicomnet.tables import StoreStatus
from classifier.models import JobStatus, Peer, Priority, Pull, PullItem, Traffic, User
from classifier.services.cases import intake
from classifier.services.integrations import peers, traffic
from classifier.services.shared.errors import Refusal, StorageDown
from classifier.services.shared.jobs import DATABASE_AWAY

logger = logging.getLogger(__name__)

Outcome = Traffic.Outcome
NOT_STORED = "The database or the file store is down or full."
UNLISTED = "No peer has this AE title and host."


def receive(peer: Peer | None, user: User | None, data: bytes, size: int) -> tuple[Sorted, StoreStatus, str]:
    """Success only once the film is stored and its case committed. Also gives the reason for a failure."""
    found = sort(data, size, settings.LIMITS)
    status, outcome, reason = StoreStatus.SUCCESS, Outcome.DROPPED, found.dropped
    try:
        if found.refused:
            raise Refusal(found.refused)
        if not found.dropped:
            upload, is_new = intake.submit_film(_sender(peer, user, found), f"{found.sop_uid}.dcm", data)
            outcome = Outcome.STORED if is_new and upload.outcome == upload.Outcome.NEW else Outcome.REPEATED
    except Refusal as refusal:
        status, outcome, reason = StoreStatus.CANNOT_UNDERSTAND, Outcome.REFUSED, str(refusal)
    except (StorageDown, OSError, *DATABASE_AWAY):
        logger.exception("A film from a peer could not be stored")
        status, outcome, reason = StoreStatus.OUT_OF_RESOURCES, Outcome.REFUSED, NOT_STORED
    with suppress(*DATABASE_AWAY):
        traffic.count(sender_name(peer, user), outcome, reason)
    return found, status, reason


def sender_name(peer: Peer | None, user: User | None) -> Peer | str:
    return peer or f"{user} (STOW-RS)"


def _sender(peer: Peer | None, user: User | None, found: Sorted) -> intake.Sender:
    sender = intake.Sender(
        user, blind=True, site=peer.site if peer else "", peer=peer, priority=Priority.LIVE
    )
    fetching = Pull.objects.filter(peer=peer, status=JobStatus.RUNNING, batch__isnull=False).filter(
        items__study_uid=found.study_uid, items__state=PullItem.State.FOUND
    )
    pull = fetching.first() if peer else None
    return replace(sender, user=pull.user, batch=pull.batch, priority=Priority.BULK) if pull else sender


class DicomSite:
    """The receiver's view of the site. Peers are looked up each time, so the list needs no restart."""

    def rejection(self, caller: receiver.Caller) -> tuple[int, int, int] | None:
        with _own_connection():
            peer = peers.calling(caller.aet, caller.address)
            if not peer:
                traffic.count(f"{caller.aet} at {caller.address}", Outcome.REFUSED, UNLISTED)
                return receiver.UNKNOWN_CALLER
            if caller.called_aet != settings.DICOM_AET:
                traffic.count(peer, Outcome.REFUSED, f"It called another AE title than {settings.DICOM_AET}.")
                return receiver.WRONG_TITLE
            return None
        return receiver.BUSY

    def store(self, caller: receiver.Caller, data: bytes, size: int) -> tuple[StoreStatus, str]:
        with _own_connection():
            if peer := peers.calling(caller.aet, caller.address):
                return receive(peer, None, data, size)[1:]
            return StoreStatus.OUT_OF_RESOURCES, UNLISTED
        return StoreStatus.OUT_OF_RESOURCES, NOT_STORED


@contextmanager
def _own_connection() -> Iterator[None]:
    """An association's thread ends without notice. An outage ends the block, and goes no further."""
    try:
        yield
    except DATABASE_AWAY:
        logger.exception("The receiver cannot reach the database")
    finally:
        connection.close()
