"""A ZIP's directory, checked before anything in it is unpacked."""

import copy
import io
import re
import struct
import zipfile
import zlib
from itertools import pairwise
from typing import BinaryIO

import inflate64

from classifier.imaging.limits import Limits, TooLarge, describe_bytes
from classifier.imaging.radiograph import OutOfMemory, Unreadable

# Films shrink 2 to 20 times and a run of zeros 1,000 times. A small archive is harmless at any ratio.
_BOMB_RATIO = 250
_HARMLESS_BYTES = 256 * 10**6

_DIRECTORY_BYTES_PER_FILE = 1024
_END_RECORD_REACH = 2**16 + 128
_LOCAL_HEADER_BYTES = 30
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_UNICODE_PATH = 0x7075
_DEFLATE64 = 9
# Deflate64 can grow 30,000 times, and its decoder takes no bound.
_DEFLATE64_STEP = 1024

_DAMAGED = "The archive is damaged or incomplete. Pack or copy it again."


def open_archive(file: BinaryIO, limits: Limits) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
    """The archive and its file members, in the directory's order."""
    too_many = TooLarge(f"The archive holds more than the limit of {limits.archive_files:,} files.")
    try:
        # zipfile parses the whole directory before it can be counted.
        if _directory_bytes(file) > (limits.archive_files + 1000) * _DIRECTORY_BYTES_PER_FILE:
            raise too_many
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, struct.error, ValueError, NotImplementedError, OverflowError, OSError):
        raise Unreadable(_DAMAGED) from None
    members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    if len(members) > limits.archive_files:
        raise too_many
    _check_sizes(members, file.seek(0, io.SEEK_END), limits)
    return archive, members


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    """The member's first `most` bytes. Nothing more is inflated, whatever its header claims."""
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise Unreadable("The file is protected by a password. Pack it again without one.")
    # zipfile puts no bound on what bzip2 and LZMA expand to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _DEFLATE64):
        raise Unreadable("The file is packed by an unsupported method. Pack it again with ordinary Deflate.")
    try:
        if member.compress_type == _DEFLATE64:
            return _inflate64(archive, member, most)
        with archive.open(member) as stream:
            return stream.read(most)
    except MemoryError:
        raise OutOfMemory from None
    except Exception:
        raise Unreadable("The file is damaged inside the archive.") from None


def _inflate64(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    """Windows packs large folders this way, and zipfile can only hand over the packed bytes."""
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    inflater, data = inflate64.Inflater(), bytearray()
    with archive.open(packed) as stream:
        while len(data) < most and (step := stream.read(_DEFLATE64_STEP)):
            data += inflater.inflate(step)
    if most > member.file_size and (len(data), zlib.crc32(data)) != (member.file_size, member.CRC):
        raise zipfile.BadZipFile
    return bytes(data[:most])


def _unicode_path(member: zipfile.ZipInfo, stored: bytes) -> bytes | None:
    """Info-ZIP's field, which holds as long as nobody has renamed the member since."""
    extra = member.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[4:9] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return extra[9 : 4 + length]
        extra = extra[4 + length :]
    return None


def member_name(member: zipfile.ZipInfo) -> str:
    """A relative path with forward slashes, which cannot climb out of a folder that it is joined to."""
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        stored = name.encode("cp437")
        try:
            # macOS and Linux write UTF-8 without saying so.
            name = (_unicode_path(member, stored) or stored).decode()
        except UnicodeError:
            # In East Asian code pages a backslash can be a letter's second byte.
            name = re.sub(r"(?<=[^\x00-\x7f])\\", "_", name)
    parts = name.replace("\\", "/").replace(":", "_").split("/")
    return "/".join(part for part in parts if part.strip(". ")) or "unnamed"


def _directory_bytes(file: BinaryIO) -> int:
    file.seek(max(0, file.seek(0, io.SEEK_END) - _END_RECORD_REACH))
    tail = file.read()
    end = tail.rindex(b"PK\x05\x06")
    if end >= 76 and tail.startswith(b"PK\x06\x06", end - 76):
        return struct.unpack_from("<Q", tail, end - 36)[0]
    return struct.unpack_from("<I", tail, end + 12)[0]


def _check_sizes(members: list[zipfile.ZipInfo], packed: int, limits: Limits) -> None:
    unpacked = sum(member.file_size for member in members)
    if max(packed, unpacked) > limits.archive_bytes:
        raise TooLarge(f"The archive holds more than the limit of {describe_bytes(limits.archive_bytes)}.")
    if unpacked > max(_HARMLESS_BYTES, _BOMB_RATIO * packed):
        raise TooLarge(f"The archive would grow more than {_BOMB_RATIO} times when unpacked, as no films do.")
    for member, following in pairwise(sorted(members, key=lambda member: member.header_offset)):
        if member.header_offset + _LOCAL_HEADER_BYTES + member.compress_size > following.header_offset:
            raise Unreadable("The archive's files overlap, so it is damaged or built to exhaust a server.")
