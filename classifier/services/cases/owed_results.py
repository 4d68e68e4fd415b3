"""Decides which results must be sent to which DICOM node, and whether it is safe to send them.

Each result is the reply to one live upload, which is an image that a node sent without being asked.
`services/integrations/deliveries.py` does the sending. Callers must hold the case lock.
"""

from collections.abc import Iterable, Sequence

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import Alert, Case, Delivery, Event, Peer, Status, Upload
from classifier.services.cases.identity import Identity
from classifier.services.shared import events

State = Delivery.Status
IN_CONFLICT = (
    "The same image is here under two patients. The result is held until a reviewer chooses the right "
    "patient."
)
REPLACED = "The image was sent again with a corrected header, so the result is sent for that copy instead."


def owe(upload: Upload) -> bool:
    """Create the deliveries of a live upload's result, if its DICOM node is set to get results.

    Return whether the upload has any delivery that may still be sent.
    """
    if not (upload.route == Upload.Route.LIVE and upload.peer_id):
        return False
    if not (sender := Peer.objects.filter(pk=upload.peer_id).exclude(sends=Peer.Sends.NOTHING).first()):
        return False
    recipient = sender.results_to_id or sender.pk
    given_up = upload.deliveries.filter(peer=recipient, status__in=[State.DISCARDED, State.FAILED])
    given_up.update(status=State.AWAITING, reason="", attempts=0)
    Delivery.objects.bulk_create(
        (
            Delivery(peer_id=recipient, upload=upload, kind=kind, status=State.AWAITING)
            for kind in Delivery.Kind
        ),
        ignore_conflicts=True,
    )
    return upload.deliveries.outstanding().exists()


def obstacle(case: Case, identity: Identity, header: Upload) -> str:
    """Return why the case's result must not be filed under this header, or an empty string if it may be."""
    if objection := identity.objection_to(header):
        return objection
    return IN_CONFLICT if case.conflicts_with_id or case.conflicts.exists() else ""


def review(case: Case) -> None:
    """Queue or hold the case's deliveries, and raise an alert for any result sent to the wrong record."""
    deliveries = list(
        Delivery.objects.filter(upload__case=case).select_related("upload", "peer").order_by("pk")
    )
    if not deliveries:
        return
    identity = Identity.of(case)
    agreeing = {
        _place_of(each) for each in deliveries if each.upload and not identity.objection_to(each.upload)
    }
    for delivery in deliveries:
        if delivery.status in (State.AWAITING, State.QUEUED, State.HELD):
            _set_state(delivery, case, identity, is_replaced=_place_of(delivery) in agreeing)
    for delivery in _sent(deliveries):
        assert delivery.upload
        if objection := identity.objection_to(delivery.upload):
            _alert(delivery, case, f"That study has since proved to be wrong. {objection}")
        elif case.status == Status.SCORED:
            _alerts_for(delivery).filter(ending="").update(
                ending=Alert.Ending.CLEARED, ended_at=timezone.now()
            )


def review_all(cases: Sequence[Case]) -> None:
    """Call `review` for each of these cases that has a delivery."""
    deliveries = Delivery.objects.filter(upload__case__in=[case.pk for case in cases])
    owed = set(deliveries.order_by().values_list("upload__case", flat=True))
    for case in cases:
        if case.pk in owed:
            review(case)


def recall(case: Case) -> None:
    """Raise an alert for each DICOM node that was sent the result of a case that has just been held."""
    for delivery in _sent(Delivery.objects.filter(upload__case=case).select_related("peer")):
        _alert(delivery, case, f"That result has since been withdrawn. {case.reason}")


def _sent(deliveries: Iterable[Delivery]) -> Iterable[Delivery]:
    """Return one delivery for each node and upload whose result may have arrived."""
    return {(each.peer_id, each.upload_id): each for each in deliveries if each.sent_at}.values()


def _place_of(delivery: Delivery) -> tuple[object, ...]:
    assert delivery.upload
    return delivery.peer_id, delivery.upload.study_uid


def _set_state(delivery: Delivery, case: Case, identity: Identity, is_replaced: bool) -> None:
    assert delivery.upload
    reason = obstacle(case, identity, delivery.upload)
    if not case.identified or (case.status != Status.SCORED and not case.conflicts_with_id):
        state, reason = State.AWAITING, ""
    elif is_replaced and identity.objection_to(delivery.upload):
        state, reason = State.DISCARDED, REPLACED
    else:
        state = State.HELD if reason else State.QUEUED
    if state != delivery.status or (state == State.HELD and reason != delivery.reason):
        # A result's waiting time is measured from the moment when it becomes ready to send.
        since = {"created_at": timezone.now()} if state == State.QUEUED else {}
        Delivery.objects.filter(pk=delivery.pk).update(status=state, reason=reason, not_before=None, **since)


def _subject(delivery: Delivery) -> str:
    return f"{delivery.peer_id} {delivery.upload_id}"


def _alerts_for(delivery: Delivery) -> QuerySet[Alert]:
    return Alert.objects.filter(kind=Alert.Kind.MISFILED, subject=_subject(delivery))


def _alert(delivery: Delivery, case: Case, why: str) -> None:
    """Raise an alert about a misfiled result, unless one has already been raised.

    The message is emailed, so it does not identify the patient. Pages and the API add the study's details.
    """
    if not _alerts_for(delivery).exclude(ending=Alert.Ending.CLEARED).exists():
        message = (
            f"The result of case {case} was released to a study in {delivery.peer}. {why} Ask the PACS "
            "administrator to remove any CXRweb report and heat map of this image from that study."
        )
        alert = Alert.objects.create(
            kind=Alert.Kind.MISFILED,
            subject=_subject(delivery),
            upload_id=delivery.upload_id,
            since=timezone.localdate(),
            message=message,
        )
        alert.cases.add(case)
        events.announce(Event.Kind.ALERT, [alert.pk])
