"""The DICOM receiver (C-ECHO and C-STORE).

It is set up so that an idle or unknown sender, or an oversized object, cannot block other senders.
"""

import io
import re
import socket
import socketserver
import ssl
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from more_itertools import flatten, map_reduce
from pydicom.dataset import Dataset
from pynetdicom import AE, build_context, evt, register_uid
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from classifier.dicomnet.tables import (
    FILM_CLASSES,
    FILM_SYNTAXES,
    LARGEST_PDU,
    MOST_ASSOCIATIONS,
    StoreStatus,
)
from classifier.imaging.sniffing import HEADER_REACH

# Each is the (result, source, reason) of an A-ASSOCIATE-RJ message.
UNKNOWN_CALLER, WRONG_TITLE, BUSY = (1, 1, 3), (1, 1, 7), (2, 3, 1)
# Allow some slack, because some senders exceed the maximum PDU size that the receiver announces.
_PDU_LIMIT = 8 * LARGEST_PDU
_COMMENT_LENGTH = 64
_ASSOCIATE_REQUEST = 1
# The positions of the called and the calling AE title in the body of an association request.
_TITLES = (slice(4, 20), slice(20, 36))

NO_TLS = "The TLS handshake failed. This receiver accepts only TLS."
UNTRUSTED = "The TLS handshake failed because a certificate was missing or not trusted."
UNREADABLE = (
    "The sender did not send a readable DICOM association request. It may be using TLS or another protocol."
)
TOO_MANY = f"There were already {MOST_ASSOCIATIONS} associations. The sender was asked to try again."
NO_SERVICE = (
    "The sender asked only for services that CXRweb does not provide. Only C-ECHO and C-STORE are offered."
)
INTERRUPTED = "The connection ended in the middle of an object."


@dataclass(frozen=True)
class Caller:
    aet: str
    address: str
    called_aet: str
    moved_for: str = ""
    """The AE title that requested this object with a C-MOVE, if the sender reports one."""


class Site(Protocol):
    """The callbacks through which the receiver checks senders and stores objects.

    Each association calls them from its own thread.
    """

    def rejection(self, caller: Caller) -> tuple[int, int, int] | None: ...

    def store(self, caller: Caller, data: bytes, size: int) -> tuple[StoreStatus, str]: ...

    def note_refusal(self, caller: Caller, reason: str) -> None:
        """Record a connection that was unable to store anything, or that ended in the middle of an object."""


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 64
    site: Site

    def close(self) -> None:
        """Stop the server. pynetdicom's `shutdown` works only for servers that pynetdicom started itself."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()
        self.ae.shutdown()

    def get_request(self) -> Any:
        """Accept a connection, leaving the TLS handshake for the connection's own thread.

        pynetdicom would do the handshake here, where a slow client would block all the others.
        """
        return socketserver.TCPServer.get_request(self)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            request.settimeout(self.ae.network_timeout)
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Wait for the first byte before starting the association, because its threads poll and use CPU.
            if not request.recv(1, socket.MSG_PEEK):
                raise ConnectionError
            if self.ssl_context:
                request = self.ssl_context.wrap_socket(request, server_side=True)
        except OSError as error:
            request.close()
            if isinstance(error, ssl.SSLError):
                is_untrusted = "CERTIFICATE" in (error.reason or "")
                self.site.note_refusal(
                    Caller("", client_address[0], ""), UNTRUSTED if is_untrusted else NO_TLS
                )
        else:
            super().process_request_thread(request, client_address)


class _Inflow:
    """Replaces pynetdicom's socket reader for one association.

    It reads in large blocks, and keeps only the start of an object that exceeds the size limit.
    """

    def __init__(self, association: Any, most_bytes: int) -> None:
        self._association, self._most_bytes = association, most_bytes
        self._socket = association.dul.socket.socket
        self._start, self._let_go = b"", 0
        self._reads, self._is_request = 0, False

    def __call__(self, size: int) -> bytearray:
        message = self._association.dimse.message
        if size > _PDU_LIMIT or (message and message.encoded_command_set.tell() > _PDU_LIMIT):
            raise OSError
        if message and message.data_set.tell() > self._most_bytes:
            self._start = self._start or bytes(message.data_set.getbuffer()[:HEADER_REACH])
            self._let_go += message.data_set.tell()
            message.data_set = io.BytesIO()
        data, filled = bytearray(size), 0
        while filled < size and (count := self._socket.recv_into(memoryview(data)[filled:])):
            filled += count
        # pynetdicom reads a PDU's header and then its body.
        self._reads += 1
        if self._reads == 2 and self._is_request and filled > _TITLES[1].stop:
            for title in _TITLES:
                data[title] = _printable(data[title])
        self._is_request = data[:1] == bytes([_ASSOCIATE_REQUEST])
        return data if filled == size else data[:filled]

    def take(self, event: Any) -> tuple[bytes, int]:
        """Return the received object as a DICOM file, and its full size even if only its start was kept."""
        body = event.request.DataSet.getbuffer()
        data = b"".join([bytes(128), b"DICM", encode_file_meta(event.file_meta), self._start or body])
        size = self._let_go + len(body) if self._start else len(data)
        self._start, self._let_go = b"", 0
        return data, size


def _printable(title: bytearray) -> bytes:
    """Replace unprintable characters in an AE title, so that pynetdicom replies and does not abort."""
    return (re.sub(rb"[^ -~]", b"?", title.split(b"\0")[0].strip()) or b"(blank)").ljust(len(title))


def listen(
    address: tuple[str, int],
    aet: str,
    site: Site,
    most_bytes: int,
    idle_seconds: float,
    tls: ssl.SSLContext | None = None,
) -> Any:
    """Return a server that is bound to `address` and ready for `serve_forever`."""
    entity = AE(aet)
    entity.maximum_pdu_size = LARGEST_PDU
    entity.acse_timeout = entity.network_timeout = idle_seconds
    # Disable pynetdicom's limit, which also counts half-open connections from unknown senders. `on_request`
    # enforces MOST_ASSOCIATIONS instead.
    entity.maximum_associations = 1 << 16
    entity.add_supported_context(Verification)

    def on_open(event: Any) -> None:
        event.assoc.dul.socket.recv = _Inflow(event.assoc, most_bytes)

    def on_request(event: Any) -> None:
        association = event.assoc
        is_full = sum(each.is_established for each in entity.active_associations) >= MOST_ASSOCIATIONS
        # Reject by default, because pynetdicom would ignore an exception here and accept the caller.
        rejection: Any = BUSY
        try:
            caller = _caller(association)
            rejection = site.rejection(caller)
            if not rejection and is_full:
                rejection = BUSY
                site.note_refusal(caller, TOO_MANY)
            if not rejection:
                association.acceptor.supported_contexts = _contexts(association.requestor.requested_contexts)
                if not association.acceptor.supported_contexts:
                    site.note_refusal(caller, NO_SERVICE)
        finally:
            if rejection:
                association.acse.send_reject(*rejection)
                association.kill()

    def on_close(event: Any) -> None:
        association = event.assoc
        if association.requestor.primitive is None:
            site.note_refusal(Caller("", _address(association), ""), UNREADABLE)
        elif association.dimse.message:
            site.note_refusal(_caller(association), INTERRUPTED)

    def on_store(event: Any) -> Dataset:
        moved_for = (event.request.MoveOriginatorApplicationEntityTitle or "").strip("\0 ")
        caller = replace(_caller(event.assoc), moved_for=moved_for)
        status, reason = site.store(caller, *event.assoc.dul.socket.recv.take(event))
        reply = Dataset()
        reply.Status = int(status)
        if status:
            reply.ErrorComment = reason[:_COMMENT_LENGTH]
        return reply

    handlers: list[tuple[Any, Callable[..., Any]]] = [
        (evt.EVT_CONN_OPEN, on_open),
        (evt.EVT_REQUESTED, on_request),
        (evt.EVT_CONN_CLOSE, on_close),
        (evt.EVT_C_STORE, on_store),
    ]
    server: Any = entity.make_server(address, ssl_context=tls, evt_handlers=handlers, server_class=_Server)  # type: ignore[arg-type]
    server.site = site
    return server


def _address(association: Any) -> str:
    return association.requestor.address.removeprefix("::ffff:")


def _caller(association: Any) -> Caller:
    asked = association.requestor.primitive
    return Caller(asked.calling_ae_title.strip(), _address(association), asked.called_ae_title.strip())


def _contexts(proposed: list[Any]) -> list[Any]:
    """Return the presentation contexts to accept, which cover every storage class, even private ones.

    Refusing a class would stall the sending PACS's queue, so objects are instead judged by their content
    after they arrive. A transfer syntax that cannot be decoded is accepted only if the sender offers no other
    for that class.
    """
    contexts = []
    for kind, offered in map_reduce(
        proposed, lambda each: each.abstract_syntax, lambda each: each.transfer_syntax
    ).items():
        if uid_to_service_class(kind) is ServiceClass and ("Storage" in kind.keyword or not kind.keyword):
            register_uid(kind, f"Storage_{kind.encode().hex()}", StorageServiceClass)
        if kind == Verification or issubclass(uid_to_service_class(kind), StorageServiceClass):
            syntaxes = list(flatten(offered))
            readable: list[Any] = [each for each in FILM_SYNTAXES if each in syntaxes]
            may_be_a_radiograph = kind in FILM_CLASSES or kind.is_private
            contexts.append(build_context(kind, readable if may_be_a_radiograph and readable else syntaxes))
    return contexts
