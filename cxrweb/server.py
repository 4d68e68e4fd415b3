"""The web server: waitress, adapted so that slow, large or unauthenticated requests do not block others."""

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

# When there are several web processes, each uses half this number, which saves database connections.
PAGE_THREADS = 8
# Each of these threads holds one image, or one group of small images, in memory. Archives have their own
# threads, so that the upload of a single image never waits behind a large ZIP file.
UPLOAD_THREADS = ARCHIVE_THREADS = 2
# These threads serve requests that wait for a worker, so that such requests do not delay pages or uploads.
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
    """A request parser that sets each request's size limit from its path and credentials.

    The limit must be applied here because waitress buffers the whole body before Django sees the request.
    """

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
            # Otherwise waitress would reply "100 Continue", and the client would send the body anyway.
            self.expect_continue = False
        return consumed


class Channel(HTTPChannel):
    parser_class = Parser

    def _flush_outbufs_below_high_watermark(self) -> None:
        """Do nothing, so that a thread never waits for a slow client to read its response.

        waitress buffers the unread part of the response in temporary files. Raising the high watermark would
        also prevent the wait, but waitress uses the same setting to decide when to free data that it has
        already sent.
        """


class Lanes:
    """A task dispatcher that replaces waitress's single thread pool with one pool per kind of request."""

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
