"""Receives images and reports that a PACS sends by C-STORE or STOW-RS.

Images go through the same intake as files that users upload.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.db import connection

from classifier.dicomnet import radiologist_reports, receiver, vendor_reports
from classifier.dicomnet.sorting import Sorted, sort
from classifier.dicomnet.tables import VENDOR_REPORT_CLASSES, StoreStatus
from classifier.models import Peer, Priority, ReportOutcome, ReportRoute, Traffic, Upload, User
from classifier.radiology import values
from classifier.services.cases import intake
from classifier.services.integrations import peers, pull_arrivals, traffic
from classifier.services.integrations.pull_arrivals import NOT_STORED
from classifier.services.radiology import intake as report_intake
from classifier.services.shared.errors import Refusal, StorageDown
from classifier.services.shared.jobs import DATABASE_AWAY
from classifier.services.vendors import intake as vendor_intake
from classifier.vendor_results import VendorResult

logger = logging.getLogger(__name__)

Outcome = Traffic.Outcome
ERASED = "Its patient was erased after a pull had asked for it."
MAY_NOT_REPORT = "Only a DICOM node's account, a reviewer or an admin may send a radiologist's report."
NOT_ASKED_FOR = "It is a report that no current pull has asked for."
REPORT_TOO_LARGE = f"A structured report may be at most {values.MOST_BYTES >> 20} MiB."
REPORT_OUTCOMES = {
    ReportOutcome.REPEAT: Outcome.REPEATED,
    **dict.fromkeys(
        (ReportOutcome.PRELIMINARY, ReportOutcome.OTHER_EXAMINATION, ReportOutcome.NO_IDENTIFIER),
        Outcome.DROPPED,
    ),
}
UNLISTED = "No DICOM node is listed with this AE title and host."


def receive(
    peer: Peer | None, user: User | None, data: bytes, size: int, moved_for: str = ""
) -> tuple[Sorted, StoreStatus, str]:
    """Store one DICOM object, and return its classification, the DICOM status and a reason.

    An object that is to be kept gets the status Success only after it has been stored. Every failure has a
    reason.
    """
    found = sort(data, size, settings.LIMITS)
    status, outcome, reason = StoreStatus.SUCCESS, Outcome.DROPPED, found.dropped
    is_pulled = False
    try:
        is_pulled = bool(peer) and pull_arrivals.is_pulled(found, moved_for)
        if found.refused:
            raise Refusal(found.refused)
        if is_pulled and pull_arrivals.was_erased(found):
            reason = ERASED
        elif found.sop_class in VENDOR_REPORT_CLASSES:
            # Erasing a patient removes their studies from pulls. A pulled report that arrives after that must
            # be dropped.
            is_wanted = not is_pulled or pull_arrivals.pull_of(found)
            outcome, reason = (
                _take_report(peer, user, found, data, size) if is_wanted else (outcome, NOT_ASKED_FOR)
            )
        elif not found.dropped:
            sender = _sender(peer, user, found, is_pulled)
            upload, is_new = intake.submit_film(sender, f"{found.sop_uid}.dcm", data)
            outcome = Outcome.STORED if is_new and upload.outcome == upload.Outcome.NEW else Outcome.REPEATED
    except Refusal as refusal:
        status, outcome, reason = StoreStatus.CANNOT_UNDERSTAND, Outcome.REFUSED, str(refusal)
    except (StorageDown, OSError, *DATABASE_AWAY):
        logger.exception("An object from a DICOM node could not be stored")
        status, outcome, reason = StoreStatus.OUT_OF_RESOURCES, Outcome.REFUSED, NOT_STORED
    try:
        if is_pulled:
            # The purpose of a pull is to get images, so a report alone does not mark a study as fetched.
            is_report = found.sop_class in VENDOR_REPORT_CLASSES
            pull_arrivals.note(found, Outcome.DROPPED if is_report else outcome, reason, moved_for)
    except DATABASE_AWAY:  # Ask the node to send it again, or the pull would report that nothing arrived.
        status, reason = StoreStatus.OUT_OF_RESOURCES, NOT_STORED
    with suppress(*DATABASE_AWAY):
        traffic.count(sender_name(peer, user), outcome, reason)
    return found, status, reason


def _take_report(
    peer: Peer | None, user: User | None, found: Sorted, data: bytes, size: int
) -> tuple[Outcome, str]:
    """Store a structured report from a radiologist or a vendor's product, and drop any other report."""
    if size > min(values.MOST_BYTES, len(data)):
        report_intake.count(ReportRoute.DICOM, ReportOutcome.TOO_LARGE)
        return Outcome.DROPPED, REPORT_TOO_LARGE
    may_send = bool(peer or (user and user.is_reviewer))
    if not (report := radiologist_reports.read(data)):
        result = vendor_reports.read(data)
        if not isinstance(result, VendorResult):
            return Outcome.DROPPED, str(result or found.dropped)
        if not may_send:
            return Outcome.DROPPED, vendor_intake.MAY_NOT_SEND
        is_new = vendor_intake.receive(result, user)
        return (Outcome.STORED if is_new else Outcome.REPEATED), vendor_intake.STORED
    if not may_send:
        return Outcome.DROPPED, MAY_NOT_REPORT
    (outcome,) = report_intake.receive([report], ReportRoute.DICOM, user)
    return REPORT_OUTCOMES.get(outcome, Outcome.STORED), f"A radiologist's report. {outcome.label}."


def sender_name(peer: Peer | None, user: User | None) -> Peer | str:
    return peer or f"{user} (STOW-RS)"


def _sender(peer: Peer | None, user: User | None, found: Sorted, is_pulled: bool) -> intake.Sender:
    """Return the `Sender` that describes how the object arrived. Only live objects get a result sent back."""
    if not peer:
        return intake.Sender(user, Upload.Route.API, blind=True, priority=Priority.LIVE)
    of_peer: dict[str, Any] = {"blind": True, "site": peer.site, "peer": peer}
    if not is_pulled:
        return intake.Sender(user, Upload.Route.LIVE, priority=Priority.LIVE, **of_peer)
    pull = pull_arrivals.pull_of(found)
    user, batch = (pull.user, pull.batch) if pull else (user, None)
    return intake.Sender(user, Upload.Route.PULL, batch, priority=Priority.BULK, **of_peer)


class DicomSite:
    """The callbacks through which the DICOM receiver checks callers and stores objects.

    DICOM nodes are looked up on every call, so changes to them take effect without a restart.
    """

    def rejection(self, caller: receiver.Caller) -> tuple[int, int, int] | None:
        with _own_connection():
            peer = peers.calling(caller.aet, caller.address)
            if not peer:
                traffic.count(f"{caller.aet} at {caller.address}", Outcome.REFUSED, UNLISTED)
                return receiver.UNKNOWN_CALLER
            if caller.called_aet != settings.DICOM_AET:
                traffic.count(
                    peer, Outcome.REFUSED, f"It called an AE title other than {settings.DICOM_AET}."
                )
                return receiver.WRONG_TITLE
            return None
        return receiver.BUSY

    def note_refusal(self, caller: receiver.Caller, reason: str) -> None:
        with _own_connection():
            peer = peers.calling(caller.aet, caller.address)
            traffic.count(peer or f"{caller.aet or 'A sender'} at {caller.address}", Outcome.REFUSED, reason)

    def store(self, caller: receiver.Caller, data: bytes, size: int) -> tuple[StoreStatus, str]:
        with _own_connection():
            if peer := peers.calling(caller.aet, caller.address):
                return receive(peer, None, data, size, caller.moved_for)[1:]
            return StoreStatus.OUT_OF_RESOURCES, UNLISTED
        return StoreStatus.OUT_OF_RESOURCES, NOT_STORED


@contextmanager
def _own_connection() -> Iterator[None]:
    """Close the thread's database connection after the block, and log and suppress a database outage.

    An association's thread can end without notice, so it must not keep a connection open.
    """
    try:
        yield
    except DATABASE_AWAY:
        logger.exception("The receiver cannot reach the database")
    finally:
        connection.close()
