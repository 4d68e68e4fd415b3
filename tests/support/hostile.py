"""Uploads that are built to exhaust a server."""

import http.client
import json
import resource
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
    """30 GB of zeros, in members that all point at the same bytes."""
    file = BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("0.png", bytes(150_000_000))
        archive.filelist *= members
    return file.getvalue()


def announce_upload(site, api, path, size):
    """The reply to a request's header alone."""
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
    connection.request("POST", f"/api/v1/{path}", headers={**api.headers, "Content-Length": str(size)})
    response = connection.getresponse()
    return response.status, json.load(response)["detail"]


def cap_memory(site, size=2 * 10**9):
    for process in site.family():
        process.rlimit(resource.RLIMIT_AS, (size, size))
