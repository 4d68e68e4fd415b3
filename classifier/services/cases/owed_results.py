"""Which results are owed to which DICOM node, and whether they may go. It needs the case lock.

A result answers one live upload. `services/integrations/deliveries.py` does the sending.
"""

from collections.abc import Iterable, Sequence

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import Alert, Case, Delivery, Event, Peer, Status, Upload
from classifier.services.cases.identity import Identity
from classifier.services.shared import events

State = Delivery.Status
IN_CONFLICT = (
    "The same image is here under two patients. The result is held until a reviewer says whose it is."
)
REPLACED = "The image was sent again with a corrected header, and the result answers that one."


def owe(upload: Upload) -> bool:
    """Record that a live upload is owed its result, if its sender takes results. Return whether it is."""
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
    """Queue or hold the case's deliveries, and raise an alert for any that went to the wrong record."""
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
    """Review those of these cases that have any delivery."""
    deliveries = Delivery.objects.filter(upload__case__in=[case.pk for case in cases])
    owed = set(deliveries.order_by().values_list("upload__case", flat=True))
    for case in cases:
        if case.pk in owed:
            review(case)


def recall(case: Case) -> None:
    """Raise an alert wherever the result of this case, which has just been held, was already sent."""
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
        # The time for which a result has waited counts from when it could first be sent.
        since = {"created_at": timezone.now()} if state == State.QUEUED else {}
        Delivery.objects.filter(pk=delivery.pk).update(status=state, reason=reason, not_before=None, **since)


def _subject(delivery: Delivery) -> str:
    return f"{delivery.peer_id} {delivery.upload_id}"


def _alerts_for(delivery: Delivery) -> QuerySet[Alert]:
    return Alert.objects.filter(kind=Alert.Kind.MISFILED, subject=_subject(delivery))


def _alert(delivery: Delivery, case: Case, why: str) -> None:
    """Raise the alert once. It is emailed, so it names no patient. Pages and the API add the study."""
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
