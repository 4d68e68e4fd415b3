"""Which results are owed to which DICOM node, and whether they may go. It needs the case lock.

A result answers one live upload. `services/integrations/deliveries.py` does the sending.
"""

from django.db.models import Q
from django.utils import timezone
from more_itertools import map_reduce

from classifier.models import Alert, Case, Delivery, Event, Peer, Status, Upload
from classifier.services.cases.identity import Identity
from classifier.services.shared import events

State = Delivery.Status
IN_CONFLICT = (
    "The same image is here under two patients. The result is held until a reviewer says whose it is."
)


def owe(upload: Upload) -> bool:
    """Record that a live upload is owed its result, if its sender takes results. Return whether it is."""
    if not (upload.route == Upload.Route.LIVE and upload.peer_id and upload.study_uid):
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
    for delivery in deliveries:
        if delivery.status in (State.AWAITING, State.QUEUED, State.HELD):
            _set_state(delivery, case, identity)
    for theirs in map_reduce(deliveries, lambda each: (each.peer_id, each.upload_id)).values():
        if any(each.sent_at for each in theirs):
            _check_sent(theirs[0], case, identity)


def _set_state(delivery: Delivery, case: Case, identity: Identity) -> None:
    assert delivery.upload
    reason = obstacle(case, identity, delivery.upload)
    if not case.identified or (case.status != Status.SCORED and not case.conflicts_with_id):
        state, reason = State.AWAITING, ""
    else:
        state = State.HELD if reason else State.QUEUED
    if state != delivery.status or (state == State.HELD and reason != delivery.reason):
        # The time for which a result has waited counts from when it could first be sent.
        since = {"created_at": timezone.now()} if state == State.QUEUED else {}
        Delivery.objects.filter(pk=delivery.pk).update(status=state, reason=reason, not_before=None, **since)


def _check_sent(delivery: Delivery, case: Case, identity: Identity) -> None:
    """Raise the alert once for each node and upload, and end it if the header proves right after all."""
    assert delivery.upload
    subject = f"{delivery.peer_id} {delivery.upload_id}"
    raised = Alert.objects.filter(kind=Alert.Kind.MISFILED, subject=subject)
    if not (objection := identity.objection_to(delivery.upload)):
        raised.filter(ending="").update(ending=Alert.Ending.CLEARED, ended_at=timezone.now())
    elif not raised.filter(~Q(ending=Alert.Ending.CLEARED)).exists():
        # The message is emailed, so it names no patient. Pages and the API add the study from the upload.
        alert = Alert.objects.create(
            kind=Alert.Kind.MISFILED,
            subject=subject,
            upload=delivery.upload,
            since=timezone.localdate(),
            message=(
                f"The result of case {case} was released to {delivery.peer} for a study that has since "
                f"proved to be wrong. {objection} Ask the PACS administrator to remove any CXRweb report and "
                "heat map of this image from that study, which is identified under Monitoring."
            ),
        )
        alert.cases.add(case)
        events.announce(Event.Kind.ALERT, [alert.pk])
