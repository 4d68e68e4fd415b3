"""Manages DICOM nodes: saving and removing them, recognising callers and connecting to them."""

import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress

from django.conf import settings
from django.db.models import Exists, OuterRef

from classifier.dicomnet import client
from classifier.models import Action, Delivery, Peer, User
from classifier.services.integrations import deliveries, tls
from classifier.services.shared import audit, changes
from classifier.services.shared.errors import Question, Refusal
from classifier.services.shared.locks import case_lock


@case_lock()
def save(user: User | None, peer: Peer, clinicians: Iterable[User] = ()) -> Peer:
    """Save a DICOM node's settings and clear its retry delay, since the change may have fixed a problem."""
    if peer.pk:
        peer.refresh_from_db(fields=["paused", "problem", "last_heard_at"])
    peer.problem, peer.failures, peer.not_before = peer.problem if peer.paused else "", 0, None
    peer.full_clean()
    peer.save()
    before, after = set(peer.clinicians.all()), set(clinicians)
    if before != after:
        peer.clinicians.set(after)
        changes.note_access(peer.uploads.all(), losing=before - after)
    if peer.sends != Peer.Sends.NOTHING:
        _redirect_results(peer)
    seen_by = ", ".join(map(str, peer.clinicians.all())) or "no clinician"
    detail = (
        f"DICOM node {peer} is {peer.aet} at {peer.host}:{peer.port or '-'}, seen by {seen_by}. "
        f"Results sent to {peer.recipient}: {peer.sends}"
    )
    audit.record(user, Action.CHANGED_CONNECTION, detail=detail)
    return peer


def _redirect_results(sender: Peer) -> None:
    """Move the unsent results of this node's images to the node that now receives them."""
    elsewhere = (
        Delivery.objects.outstanding()
        .filter(upload__peer=sender, sent_at=None)
        .exclude(peer=sender.recipient)
    )
    known = Delivery.objects.filter(peer=sender.recipient, upload=OuterRef("upload"), kind=OuterRef("kind"))
    for delivery in elsewhere.values_list("pk", flat=True):
        row = Delivery.objects.filter(pk=delivery)
        if not row.filter(~Exists(known)).update(peer=sender.recipient, not_before=None):
            row.delete()


def losses(peer: Peer) -> list[str]:
    """Describe what removing this node would discard."""
    logged = deliveries.log_of(peer)
    unsent = Delivery.objects.outstanding().exclude(status=Delivery.Status.AWAITING)
    unsent = unsent.filter(peer=peer) | unsent.filter(upload__peer=peer)
    counts = {
        "Results that have not been sent": deliveries.count_results(unsent),
        "Entries in its delivery log": logged.count(),
        "Lists of pulled studies": peer.pulls.count(),
        "Clinicians who will lose access to its images": peer.clinicians.count() * peer.uploads.exists(),
    }
    return [f"{what}: {count:,}" for what, count in counts.items() if count]


@case_lock()
def remove(user: User, peer: Peer, discard: bool) -> None:
    """Remove a DICOM node, keeping the images that it sent.

    Unless `discard` is true, raise `Question` to ask for confirmation if any data would be lost.
    """
    if senders := ", ".join(map(str, peer.routed_here.all())):
        raise Refusal(f"{peer} receives the results of {senders}. Choose another recipient there first.")
    if not discard and (lost := losses(peer)):
        raise Question(
            f"Removing {peer} discards data, which pausing it does not. {'. '.join(lost)}.", "discard"
        )
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Removed the DICOM node {peer}")
    Delivery.objects.outstanding().filter(upload__peer=peer).update(
        status=Delivery.Status.DISCARDED, claim=None, lease_until=None
    )
    if clinicians := list(peer.clinicians.all()):
        changes.note_access(peer.uploads.all(), losing=clinicians)
    peer.delete()


def calling(aet: str, address: str) -> Peer | None:
    for peer in Peer.objects.filter(aet=aet):
        with suppress(OSError):
            if address in {found[4][0] for found in socket.getaddrinfo(peer.host, None)}:
                return peer
    return None


def tls_context(as_server: bool) -> ssl.SSLContext:
    """Return the TLS context for DICOM. If a CA is configured, the receiver requires client certificates."""
    return tls.context(as_server, settings.DICOM_TLS_CERT, settings.DICOM_TLS_KEY, settings.DICOM_TLS_CA)


def route_to(peer: Peer) -> client.Route:
    if not peer.port:
        raise client.Unreachable(
            "The DICOM node has no port, so CXRweb cannot connect to it. Add a port in the node's settings."
        )
    try:
        context = tls_context(as_server=False) if peer.tls else None
    except OSError as error:
        raise client.Unreachable(
            "CXRweb's own TLS files cannot be read. Check the CXRWEB_DICOM_TLS variables."
        ) from error
    return client.Route(
        settings.DICOM_AET, peer.aet, peer.host, peer.port, settings.DICOM_IDLE.total_seconds(), context
    )


def echo(peer: Peer) -> None:
    try:
        with client.link(route_to(peer)) as link:
            link.echo()
    except (client.Unreachable, client.Rejected) as error:
        raise Refusal(f"{peer}: {error}") from error
    deliveries.note_state(peer)
