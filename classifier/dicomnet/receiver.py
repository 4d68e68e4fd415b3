"""C-ECHO and C-STORE, set up so that no idle, unknown or oversized sender can hold up another."""

import io
import socket
import socketserver
import ssl
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pydicom.dataset import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.service_class import StorageServiceClass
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

# An A-ASSOCIATE-RJ's result, source and reason.
UNKNOWN_CALLER, WRONG_TITLE, BUSY = (1, 1, 3), (1, 1, 7), (2, 3, 1)
# Some senders overstep the announced size a little.
_PDU_LIMIT = 8 * LARGEST_PDU
_COMMENT_LENGTH = 64


@dataclass(frozen=True)
class Caller:
    aet: str
    address: str
    called_aet: str
    moved_for: str = ""
    """For an object that a C-MOVE sends: the AE title that asked for it, if the sender says so."""


class Site(Protocol):
    """What the receiver asks of the site. Each association calls it from a thread of its own."""

    def rejection(self, caller: Caller) -> tuple[int, int, int] | None: ...

    def store(self, caller: Caller, data: bytes, size: int) -> tuple[StoreStatus, str]: ...


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 64

    def close(self) -> None:
        """pynetdicom's own `shutdown` is only for a server that it started itself."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()
        self.ae.shutdown()

    def get_request(self) -> Any:
        """Without the TLS handshake, which pynetdicom would make here, where everyone waits for it."""
        return socketserver.TCPServer.get_request(self)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            request.settimeout(self.ae.network_timeout)
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # An association's threads poll, so a connection gets them only once it speaks.
            if not request.recv(1, socket.MSG_PEEK):
                raise ConnectionError
            if self.ssl_context:
                request = self.ssl_context.wrap_socket(request, server_side=True)
        except OSError:
            request.close()
        else:
            super().process_request_thread(request, client_address)


class _Inflow:
    """Reads for one association: in large pieces, and keeping only the start of an oversized object."""

    def __init__(self, association: Any, most_bytes: int) -> None:
        self._association, self._most_bytes = association, most_bytes
        self._socket = association.dul.socket.socket
        self._start, self._let_go = b"", 0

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
        return data if filled == size else data[:filled]

    def take(self, event: Any) -> tuple[bytes, int]:
        """The object as a file, and its whole size."""
        body = event.request.DataSet.getbuffer()
        data = b"".join([bytes(128), b"DICM", encode_file_meta(event.file_meta), self._start or body])
        size = self._let_go + len(body) if self._start else len(data)
        self._start, self._let_go = b"", 0
        return data, size


def listen(
    address: tuple[str, int],
    aet: str,
    site: Site,
    most_bytes: int,
    idle_seconds: float,
    tls: ssl.SSLContext | None = None,
) -> Any:
    """A server that has its socket, and is ready to `serve_forever`."""
    entity = AE(aet)
    entity.maximum_pdu_size = LARGEST_PDU
    entity.acse_timeout = entity.network_timeout = idle_seconds
    # Its own limit would count strangers' half-open connections too.
    entity.maximum_associations = 1 << 16
    entity.add_supported_context(Verification)

    def on_open(event: Any) -> None:
        event.assoc.dul.socket.recv = _Inflow(event.assoc, most_bytes)

    def on_request(event: Any) -> None:
        association = event.assoc
        is_full = sum(each.is_established for each in entity.active_associations) >= MOST_ASSOCIATIONS
        rejection: Any = BUSY  # pynetdicom would swallow an error here, and let the caller in.
        try:
            rejection = site.rejection(_caller(association)) or (BUSY if is_full else None)
            association.acceptor.supported_contexts = _contexts(association.requestor.requested_contexts)
        finally:
            if rejection:
                association.acse.send_reject(*rejection)
                association.kill()

    def on_store(event: Any) -> Dataset:
        moved_for = (event.request.MoveOriginatorApplicationEntityTitle or "").strip()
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
        (evt.EVT_C_STORE, on_store),
    ]
    return entity.make_server(address, ssl_context=tls, evt_handlers=handlers, server_class=_Server)  # type: ignore[arg-type]


def _caller(association: Any) -> Caller:
    asked = association.requestor.primitive
    address = association.requestor.address.removeprefix("::ffff:")
    return Caller(asked.calling_ae_title.strip(), address, asked.called_ae_title.strip())


def _contexts(proposed: list[Any]) -> list[Any]:
    """Other storage classes are taken too, to be dropped: refusing them would stall a PACS's queue."""
    syntaxes: dict[Any, list[Any]] = {}
    for context in proposed:
        kind = context.abstract_syntax
        if kind in FILM_CLASSES:
            syntaxes[kind] = list(FILM_SYNTAXES)
        elif kind == Verification or issubclass(uid_to_service_class(kind), StorageServiceClass):
            syntaxes[kind] = syntaxes.get(kind, []) + context.transfer_syntax
    return [build_context(kind, offered) for kind, offered in syntaxes.items()]
