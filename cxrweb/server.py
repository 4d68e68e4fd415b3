"""The web server: waitress, set up so that no slow, large or unknown client can keep others waiting."""

import copy
import json
import re
import socket
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher
from waitress.utilities import Error, RequestEntityTooLarge

from classifier.radiology.values import MOST_BYTES as REPORT_BYTES
from cxrweb.credentials import is_known

# Several processes have half as many each, which saves database connections.
PAGE_THREADS = 8
# Each holds one image, or one group of small ones, in memory. Archives have their own threads, so that a
# single image never waits for a disc.
UPLOAD_THREADS = ARCHIVE_THREADS = 2
# Requests that wait for a worker, which must not keep pages or other uploads waiting too.
WAITING_THREADS = 4
WAITS = re.compile(r"/api/v1/cases/.*([?&]wait=|/(picture|heat-map|capture)/)")
FORM_BYTES = 1_000_000
ARCHIVE_PATH = re.compile(r"/api/v1/batches/([^/]+/files/)?")
STOW_PATH = re.compile(r"/dicomweb/studies/?")
REPORTS_PATH = "/api/v1/radiology-reports/"
ZIP_START = b"\r\n\r\nPK\x03\x04"
FIRST_PART_BYTES = 4096


class Refused(Error):
    def __init__(self, code: int, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.code, self.reason = code, reason

    def to_response(self, ident: str | None = None) -> tuple[str, list[tuple[str, str]], bytes]:
        body = json.dumps({"detail": self.body}).encode()
        return f"{self.code} {self.reason}", [("Content-Type", "application/json")], body


class Parser(HTTPRequestParser):
    """waitress spools a whole body before Django sees it, so each request's limit has to be known here."""

    adj: Any
    error: Any

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        limits = settings.LIMITS
        takes_many = ARCHIVE_PATH.fullmatch(self.path) or STOW_PATH.fullmatch(self.path)
        limit = limits.archive_bytes if takes_many else limits.film_bytes
        limit = REPORT_BYTES if self.path == REPORTS_PATH else limit
        self.refusal = Refused(
            413, "Content Too Large", f"The upload is too large: the limit is {limit // 1_000_000:,} MB."
        )
        if self.chunked or self.content_length > FORM_BYTES:
            known = is_known(self.headers.get("AUTHORIZATION", ""), self.headers.get("COOKIE", ""))
            if known is None:
                limit = 0
                self.refusal = Refused(503, "Unavailable", "The database cannot be reached. Try again.")
            elif not known:
                limit, self.refusal = 0, Refused(401, "Unauthorized", "Sign in, or send a valid token.")
        self.adj = copy.copy(self.adj)
        self.adj.max_request_body_size = limit + FORM_BYTES + 1

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if type(self.error) is RequestEntityTooLarge:
            self.error = self.refusal
            self.expect_continue = False  # or the client is told to send the body after all
        return consumed


class Channel(HTTPChannel):
    parser_class = Parser

    def _flush_outbufs_below_high_watermark(self) -> None:
        """Never wait for a slow client. The part of a reply that it has not read goes to temporary files.

        Raising the watermark would do the same, but waitress also frees what has been sent at that size.
        """


class Lanes:
    """Separate threads for each kind of request, in place of waitress's one pool."""

    def __init__(self, page_threads: int) -> None:
        sizes = (page_threads, UPLOAD_THREADS, ARCHIVE_THREADS, WAITING_THREADS)
        self._lanes = self._pages, self._uploads, self._archives, self._waiting = [
            ThreadedTaskDispatcher() for _ in sizes
        ]
        for lane, threads in zip(self._lanes, sizes, strict=True):
            lane.set_thread_count(threads)

    def add_task(self, channel: Any) -> None:
        request = channel.requests[0]
        body = None if request.error or not request.body_rcv else request.body_rcv.getbuf()
        is_zip = body and ARCHIVE_PATH.fullmatch(request.path) and ZIP_START in body.get(FIRST_PART_BYTES)
        if is_zip or (body and len(body) > settings.LIMITS.film_bytes):
            self._archives.add_task(channel)
        elif not request.error and WAITS.match(f"{request.path}?{request.query}"):
            self._waiting.add_task(channel)
        else:
            (self._uploads if body and len(body) > FORM_BYTES else self._pages).add_task(channel)

    def shutdown(self) -> None:
        for lane in self._lanes:
            lane.shutdown(timeout=2)


def bind(host: str, port: int) -> list[socket.socket]:
    """Return a listening socket for each of the host's addresses."""
    addresses = Adjustments(host=host, port=port).listen
    return [socket.create_server(address, family=family) for family, _, _, address in addresses]


def serving(listeners: list[socket.socket], are_shared: bool) -> Any:
    """Return a server that is ready to `run`. Other processes may accept from the same sockets."""
    proxy: dict[str, Any] = {}
    if settings.TRUSTED_PROXY:
        proxy = {
            "trusted_proxy": settings.TRUSTED_PROXY,
            "trusted_proxy_headers": "x-forwarded-for x-forwarded-proto",
        }
    sockets: dict[int, Any] = {}
    server = create_server(
        get_wsgi_application(),
        map=sockets,
        _dispatcher=Lanes(PAGE_THREADS // 2 if are_shared else PAGE_THREADS),
        sockets=listeners,
        connection_limit=500,
        asyncore_use_poll=True,
        recv_bytes=1 << 20,
        ident="CXRweb",
        **proxy,
    )
    for listener in sockets.values():
        listener.channel_class = Channel
    return server
