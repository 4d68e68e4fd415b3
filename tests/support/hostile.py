"""Uploads that are built to exhaust a server."""

import http.client
import json
import resource
import socket
import struct
import zipfile
import zlib
from io import BytesIO


def png_bomb(side=40_000):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes((side // 8 + 1) * side), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def zip_bomb(members=200):
    """Return a ZIP file that expands to 30 GB of zeros, because all of its members share the same data."""
    file = BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("0.png", bytes(150_000_000))
        archive.filelist *= members
    return file.getvalue()


def announce_upload(site, api, path, size):
    """Send only the headers of an upload of this size, and return the response's status and message."""
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
    connection.request("POST", f"/api/v1/{path}", headers={**api.headers, "Content-Length": str(size)})
    response = connection.getresponse()
    return response.status, json.load(response)["detail"]


def cap_memory(site, size=2 * 10**9):
    for process in site.family():
        process.rlimit(resource.RLIMIT_AS, (size, size))


def opened(site, head):
    """Return a socket that has sent a request's headers and has a very small receive buffer."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", site.port))
    client.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode())
    return client


def stalled_download(site, api, path):
    client = opened(site, f"GET /api/v1/{path} HTTP/1.1\r\nAuthorization: Bearer {api.token}")
    status = client.recv(12)
    assert status == b"HTTP/1.1 200", status + client.recv(2000)
    return client


def slow_upload(site, api):
    head = f"POST /api/v1/cases/ HTTP/1.1\r\nAuthorization: Bearer {api.token}\r\nContent-Length: 9000000"
    client = opened(site, head)
    client.sendall(bytes(2_000_000))
    return client
