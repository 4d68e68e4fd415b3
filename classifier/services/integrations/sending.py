"""Sends results to a DICOM node, and records that the node's users may have seen them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db.models import Min
from django.utils import timezone
from pydicom.dataset import Dataset

from classifier.dicomnet import client
from classifier.dicomnet.tables import RESULT_CLASSES
from classifier.labels import NORMAL
from classifier.models import Action, AuditEvent, Case, Delivery, Peer, Upload
from classifier.services.cases import owed_results
from classifier.services.cases.identity import Identity
from classifier.services.integrations import deliveries, peers, results
from classifier.services.shared import audit, jobs
from classifier.services.shared.locks import case_lock


class _Withdrawn(Exception):
    """The last check found that the delivery must not be sent.

    Its row has been updated with the new status.
    """


def send_owed(peer: Peer, claim: UUID) -> None:
    with client.link(peers.route_to(peer), RESULT_CLASSES) as link:
        deliveries.attempt_each(peer, claim, partial(_send, link))


def _send(link: client.Link, delivery: Delivery) -> None:
    """Send one DICOM object, trying each of its SOP classes in turn until the node accepts one."""
    upload = Upload.objects.select_related("peer").filter(deliveries=delivery).first()
    case = Case.objects.with_results().filter(uploads__deliveries=delivery).first()
    if not (upload and upload.peer and case and case.result):
        _withdraw(delivery)
        return
    if _was_already_sent(delivery, upload):
        return
    original = case.copies.filter(sha256=upload.sha256).first() or case
    source = results.Source.read(original)
    is_wanted = upload.peer.sends == Peer.Sends.ALL or case.result.label != NORMAL
    classes = link.accepted(*results.CLASSES[delivery.kind])
    for sop_class in classes:
        dataset: Dataset | None = results.build(case, source, sop_class) if is_wanted else None
        try:
            with _releasing(delivery, case, source):
                # If the node gets only abnormal results, sending nothing also reveals the result, so the case
                # is marked as sent either way.
                if dataset:
                    link.store(dataset)
        except _Withdrawn:
            return
        except client.Rejected:
            if sop_class == classes[-1]:
                raise
        else:
            return


def _was_already_sent(delivery: Delivery, upload: Upload) -> bool:
    """Return whether this object was already sent for another upload of the same image in the same study."""
    same_place = (
        "case_id",
        "study_uid",
        "sop_uid",
        "folded_header_id",
        "header_accession",
        "issuer",
        "birth_key",
    )
    arrivals = Upload.objects.filter(**{name: getattr(upload, name) for name in same_place})
    if upload.peer and upload.peer.sends == Peer.Sends.ALL:
        arrivals = arrivals.exclude(peer__sends=Peer.Sends.ABNORMAL)
    done = Delivery.objects.filter(peer=delivery.peer, kind=delivery.kind, status=Delivery.Status.DONE)
    return done.filter(upload__in=arrivals).exists()


@case_lock()
def _withdraw(delivery: Delivery) -> None:
    """Release the claim on the delivery, and set its status from the current state of its case."""
    jobs.put_back(jobs.while_claimed(delivery))
    for case in Case.objects.filter(uploads__deliveries=delivery):
        owed_results.review(case)


@contextmanager
def _releasing(delivery: Delivery, case: Case, source: results.Source) -> Iterator[None]:
    """Mark the result as sent before the block sends it, and undo the mark if the node refuses it.

    The mark is made first, because the node may receive an object even if its acknowledgement is lost.
    """
    now = timezone.now()
    if not _release(delivery, case, source, now):
        raise _Withdrawn
    try:
        yield
    except (client.Rejected, client.Busy):
        _take_back(delivery, now)
        raise
    finally:
        _audit(delivery, case)


@case_lock()
def _release(delivery: Delivery, built_for: Case, source: results.Source, now: datetime) -> bool:
    """Mark the delivery as sent and return True, if it is still due and its header agrees with the case."""
    assert delivery.peer
    mine = jobs.while_claimed(delivery)
    case = Case.objects.filter(
        pk=built_for.pk, result=built_for.result_id, uploads__deliveries=delivery
    ).first()
    if not case or not deliveries.owed_to(delivery.peer).filter(pk__in=mine.values("pk")).exists():
        _withdraw(delivery)
        return False
    if obstacle := owed_results.obstacle(case, Identity.of(case), source.stated):
        mine.update(status=Delivery.Status.HELD, reason=obstacle, attempts=0, **jobs.UNCLAIMED)
        return False
    mine.filter(sent_at=None).update(sent_at=now)
    Case.objects.filter(pk=case.pk, sent_at=None).update(sent_at=now)
    return True


@case_lock()
def _take_back(delivery: Delivery, marked_at: datetime) -> None:
    Delivery.objects.filter(pk=delivery.pk, sent_at=marked_at).update(sent_at=None)
    for case in Case.objects.filter(uploads__deliveries=delivery, sent_at=marked_at):
        others = Delivery.objects.filter(upload__case=case).aggregate(first=Min("sent_at"))
        Case.objects.filter(pk=case.pk).update(sent_at=others["first"])


def _audit(delivery: Delivery, case: Case) -> None:
    recorded = AuditEvent.objects.filter(case=case.uuid, action=Action.SENT, detail=str(delivery.peer))
    if Delivery.objects.filter(pk=delivery.pk, sent_at__isnull=False).exists() and not recorded.exists():
        audit.record(None, Action.SENT, case, str(delivery.peer))
