"""The list of peers, and how each is recognised and called."""

import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress

from django.conf import settings

from classifier.dicomnet import client
from classifier.models import Action, JobStatus, Peer, User
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock


@case_lock()
def save(user: User | None, peer: Peer, clinicians: Iterable[User] = ()) -> Peer:
    """It is tried again at once, since the change may be the cure."""
    peer.problem, peer.failures, peer.not_before = "", 0, None
    peer.full_clean()
    peer.save()
    peer.clinicians.set(clinicians)
    if peer.sends == Peer.Sends.NOTHING:
        peer.deliveries.exclude(status=JobStatus.DONE).delete()
    seen_by = ", ".join(map(str, peer.clinicians.all())) or "no clinician"
    detail = (
        f"Peer {peer} is {peer.aet} at {peer.host}:{peer.port or '-'}, sent {peer.sends}, seen by {seen_by}"
    )
    audit.record(user, Action.CHANGED_CONNECTION, detail=detail)
    return peer


@case_lock()
def remove(user: User, peer: Peer) -> None:
    """Its films stay."""
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Removed the peer {peer}")
    peer.delete()


def calling(aet: str, address: str) -> Peer | None:
    for peer in Peer.objects.filter(aet=aet):
        with suppress(OSError):
            if address in {found[4][0] for found in socket.getaddrinfo(peer.host, None)}:
                return peer
    return None


def tls_context(as_server: bool) -> ssl.SSLContext:
    """With an authority named, the receiver wants its senders' certificates too."""
    purpose = ssl.Purpose.CLIENT_AUTH if as_server else ssl.Purpose.SERVER_AUTH
    context = ssl.create_default_context(purpose, cafile=settings.DICOM_TLS_CA or None)
    if settings.DICOM_TLS_CA:
        context.verify_mode = ssl.CERT_REQUIRED
    if settings.DICOM_TLS_CERT:
        context.load_cert_chain(settings.DICOM_TLS_CERT, settings.DICOM_TLS_KEY or None)
    return context


def route_to(peer: Peer) -> client.Route:
    if not peer.port:
        raise client.Unreachable("The peer has no port, so it cannot be called.")
    try:
        tls = tls_context(as_server=False) if peer.tls else None
    except OSError as error:
        raise client.Unreachable("Our own TLS files cannot be read.") from error
    return client.Route(
        settings.DICOM_AET, peer.aet, peer.host, peer.port, settings.DICOM_IDLE.total_seconds(), tls
    )


def echo(peer: Peer) -> None:
    try:
        with client.link(route_to(peer)) as link:
            link.echo()
    except (client.Unreachable, client.Rejected) as error:
        raise Refusal(f"{peer}: {error}") from error
    Peer.objects.filter(pk=peer.pk).update(not_before=None)
