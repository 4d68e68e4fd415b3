"""An HTTP POST with a limit on its total time. The timeout of `requests` applies only to each read."""

import socket
import threading
from contextlib import ExitStack, suppress
from typing import Any

import requests
from requests.adapters import HTTPAdapter


class _Deadline(HTTPAdapter):
    """A transport adapter whose `expire` method closes its sockets, which interrupts a blocked read."""

    def __init__(self) -> None:
        super().__init__()
        self.has_expired = False
        self._sockets: list[socket.socket] = []

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        watch = self._watch

        class Connection(pool.ConnectionCls):
            def _new_conn(self) -> socket.socket:
                return watch(super()._new_conn())

        pool.ConnectionCls = Connection
        return pool

    def _watch(self, opened: socket.socket) -> socket.socket:
        # Keep a duplicate, because starting TLS detaches the original socket.
        self._sockets.append(opened.dup())
        if self.has_expired:
            self.expire()
        return opened

    def expire(self) -> None:
        self.has_expired = True
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        super().close()
        for each in self._sockets:
            each.close()


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Ignore redirects. With `allow_redirects=False`, `requests` would still read their bodies."""


def post(url: str, body: str, headers: dict[str, str], seconds: float) -> requests.Response:
    """Send a POST request, and return the response without reading its body.

    Raise `requests.Timeout` if the request takes longer than `seconds` in total.
    """
    deadline = _Deadline()
    timer = threading.Timer(seconds, deadline.expire)
    timer.daemon = True
    with ExitStack() as stack:
        session = stack.enter_context(_Session())
        for scheme in ("http://", "https://"):
            session.mount(scheme, deadline)
        timer.start()
        stack.callback(timer.cancel)
        try:
            reply = stack.enter_context(
                session.post(url, body, headers=headers, timeout=seconds, stream=True)
            )
        except requests.RequestException:
            if not deadline.has_expired:
                raise
        # A response whose headers were cut off by the deadline can still parse, so check the deadline here
        # too.
        if deadline.has_expired:
            raise requests.Timeout
        return reply
