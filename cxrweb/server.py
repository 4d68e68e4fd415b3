"""The web server: waitress, refusing an oversized request from its header alone."""

import copy
import json
import re
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server
from waitress.utilities import RequestEntityTooLarge

THREADS = 8
FORM_BYTES = 1_000_000
ARCHIVE_PATH = re.compile(r"/api/v1/batches/([^/]+/files/)?")


class TooLarge(RequestEntityTooLarge):
    def to_response(self, ident: str | None = None) -> tuple[str, list[tuple[str, str]], bytes]:
        body = json.dumps({"detail": self.body}).encode()
        return f"{self.code} {self.reason}", [("Content-Type", "application/json")], body


class Parser(HTTPRequestParser):
    """waitress spools a whole body before Django sees it, so each path's limit has to be known here."""

    adj: Any
    error: Any

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        limits = settings.LIMITS
        self.limit = limits.archive_bytes if ARCHIVE_PATH.fullmatch(self.path) else limits.film_bytes
        self.adj = copy.copy(self.adj)
        self.adj.max_request_body_size = self.limit + FORM_BYTES

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if type(self.error) is RequestEntityTooLarge:
            self.error = TooLarge(f"The upload is too large: the limit is {self.limit // 1_000_000:,} MB.")
            self.expect_continue = False  # or the client is told to send the body after all
        return consumed


class Channel(HTTPChannel):
    parser_class = Parser


def listen(host: str, port: int) -> Any:
    """A server that has its socket, and is ready to `run`."""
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
        host=host,
        port=port,
        threads=THREADS,
        connection_limit=500,
        asyncore_use_poll=True,
        recv_bytes=1 << 20,
        ident="CXRweb",
        **proxy,
    )
    for listener in sockets.values():
        listener.channel_class = Channel
    return server
