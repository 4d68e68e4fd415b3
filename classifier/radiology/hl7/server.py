"""An MLLP server in which an idle, unknown or oversized sender cannot block other senders."""

import logging
import socket
import socketserver
import ssl
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from classifier.radiology import values
from classifier.radiology.hl7.acknowledgements import Verdict, acknowledgement
from classifier.radiology.hl7.framing import Frame, FrameReader, NotMllp, framed
from classifier.radiology.hl7.senders import Senders

logger = logging.getLogger(__name__)

UNLISTED = "Its address is not listed in CXRWEB_HL7_SENDERS."
BUSY = "There are too many connections. Try again later."
STALLED = "The sender stopped in the middle of a message."
INTERRUPTED = "The connection ended in the middle of a message."
NOT_MLLP = "The data is not framed as MLLP. The sender may be using TLS or another protocol."
NO_TLS = "The TLS handshake failed. This receiver accepts only TLS."
UNTRUSTED = "The TLS handshake failed because a certificate was missing or not trusted."
_CHUNK_BYTES = 1 << 16
_PARTING_SECONDS = 1.0


@dataclass(frozen=True)
class Limits:
    message_bytes: int = values.MOST_BYTES
    connections: int = 32
    message_seconds: float = 120
    """The time allowed for one message to arrive. A connection may be idle between messages for any time."""


class Site(Protocol):
    """The application callbacks that the server uses. Each connection calls them from its own thread."""

    def take(self, address: str, frame: Frame) -> tuple[Verdict, str]:
        """Process a message, and return the verdict and reason for the server to send in its reply."""

    def note_refusal(self, address: str, reason: str) -> None: ...

    def disconnected(self) -> None:
        """Release this thread's resources, such as its database connection."""


class Server(socketserver.ThreadingTCPServer):
    """An MLLP server that binds its socket on construction, and accepts messages in `serve_forever`."""

    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(
        self,
        address: tuple[str, int],
        site: Site,
        senders: Senders,
        tls: ssl.SSLContext | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._site, self._senders, self._tls, self._limits = site, senders, tls, limits or Limits()
        self._lock = threading.Lock()
        self._active_at: dict[socket.socket, float] = {}
        self._noted_at: dict[str, float] = {}
        super().__init__(address, socketserver.BaseRequestHandler)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        with self._lock:
            for connection in self._active_at:
                _stop_reading(connection)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log only the exception's type, because its text might quote patient data from a message."""
        logger.error("An HL7 connection was cut short (%s)", type(sys.exception()).__name__)

    def finish_request(self, request: Any, client_address: Any) -> None:
        address = client_address[0].removeprefix("::ffff:")
        try:
            if reason := self._serve(request, address):
                self._note(address, reason)
        finally:
            self._site.disconnected()

    def _serve(self, request: socket.socket, address: str) -> str:
        """Serve a connection to its end, and return why it was refused or cut short, if it was."""
        if address not in self._senders:
            is_probe = _is_local(request) and not _speaks(request, _PARTING_SECONDS)
            _stop_reading(request, socket.SHUT_RDWR)
            return "" if is_probe else UNLISTED
        if not self._admit(request):
            if not self._tls:
                _part_with(request, Verdict.TRY_AGAIN, BUSY)
            return BUSY
        try:
            _keep_alive(request)
            if not _speaks(request, None):
                return ""
            request.settimeout(self._limits.message_seconds)
            # Wrap a duplicate, because TLS takes over its socket and `_admit` needs the original to close an
            # idle connection.
            with (
                self._tls.wrap_socket(request.dup(), server_side=True) if self._tls else request.dup() as link
            ):
                return self._converse(request, link, address)
        except ssl.SSLError as error:
            return UNTRUSTED if "CERTIFICATE" in (error.reason or "") else NO_TLS
        except OSError:
            return ""
        finally:
            with self._lock:
                self._active_at.pop(request, None)

    def _admit(self, request: socket.socket) -> bool:
        """Reserve a slot for a connection, and return whether one was available.

        If all slots are taken, the most idle connection is closed, provided that it has been idle for at
        least `message_seconds`.
        """
        with self._lock:
            if len(self._active_at) >= self._limits.connections:
                idlest = min(self._active_at, key=self._active_at.__getitem__)
                if time.monotonic() - self._active_at[idlest] < self._limits.message_seconds:
                    return False
                del self._active_at[idlest]
                _stop_reading(idlest)
            self._active_at[request] = time.monotonic()
            return True

    def _converse(self, request: socket.socket, link: socket.socket, address: str) -> str:
        reader, allowed, deadline = FrameReader(self._limits.message_bytes), self._limits.message_seconds, 0.0
        while True:
            link.settimeout(max(deadline - time.monotonic(), 0.001) if reader.is_inside_frame else None)
            try:
                data = link.recv(_CHUNK_BYTES)
            except TimeoutError:
                return STALLED if reader.is_inside_frame else ""
            except OSError:
                data = b""
            if not data:
                return INTERRUPTED if reader.is_inside_frame else ""
            with self._lock:
                if request in self._active_at:
                    self._active_at[request] = time.monotonic()
            link.settimeout(allowed)
            is_new_message = not reader.is_inside_frame
            try:
                for frame in reader.feed(data):
                    if reply := acknowledgement(frame.data, *self._site.take(address, frame)):
                        link.sendall(framed(reply))
                    is_new_message = True
            except NotMllp:
                _part_with(link, Verdict.REFUSED, NOT_MLLP)
                return NOT_MLLP
            if is_new_message:
                deadline = time.monotonic() + allowed

    def _note(self, address: str, reason: str) -> None:
        """Record a refusal. At most ten per second are kept for each reason, to protect the database."""
        with self._lock:
            if time.monotonic() - self._noted_at.get(reason, float("-inf")) < 0.1:
                return
            self._noted_at[reason] = time.monotonic()
        self._site.note_refusal(address, reason)


def _is_local(request: socket.socket) -> bool:
    with suppress(OSError):
        return request.getsockname()[0] == request.getpeername()[0]
    return False


def _speaks(request: socket.socket, seconds: float | None) -> bool:
    """Wait for data, and return False if the client disconnects without sending any, as health checks do."""
    request.settimeout(seconds)
    try:
        return bool(request.recv(1, socket.MSG_PEEK))
    except OSError as error:
        return isinstance(error, TimeoutError)


def _keep_alive(request: socket.socket) -> None:
    """Enable TCP keep-alive, so that firewalls keep an idle connection open and a lost sender is detected."""
    request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)


def _stop_reading(request: socket.socket, how: int = socket.SHUT_RD) -> None:
    with suppress(OSError):
        request.shutdown(how)


def _part_with(link: socket.socket, verdict: Verdict, reason: str) -> None:
    """Send an acknowledgement that says why the connection is being closed.

    Unread data is then drained, because closing with unread data causes a TCP reset that can discard the
    reply.
    """
    with suppress(OSError):
        link.settimeout(_PARTING_SECONDS)
        link.sendall(framed(acknowledgement(b"", verdict, reason) or b""))
        link.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + _PARTING_SECONDS
        while link.recv(_CHUNK_BYTES) and time.monotonic() < deadline:
            pass
