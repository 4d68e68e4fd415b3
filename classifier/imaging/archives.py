"""Reads ZIP archives safely, by checking the archive's directory against the limits before unpacking."""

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

# X-rays compress by a factor of 2 to 20, whereas a ZIP bomb of zeros compresses by a factor of 1,000. An
# archive that unpacks to less than _HARMLESS_BYTES is accepted at any ratio.
_BOMB_RATIO = 250
_HARMLESS_BYTES = 256 * 10**6

_DIRECTORY_BYTES_PER_FILE = 1024
_END_RECORD_REACH = 2**16 + 128
_LOCAL_HEADER_BYTES = 30
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_UNICODE_PATH = 0x7075
_DEFLATE64 = 9
# Deflate64 data can expand 30,000 times and its decoder has no output limit, so it is fed in small pieces.
_DEFLATE64_STEP = 1024

_DAMAGED = "The archive is damaged or incomplete. Create or copy it again."


def open_archive(file: BinaryIO, limits: Limits) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
    """Return the open archive and its files in directory order, or raise `Unreadable`."""
    too_many = TooLarge(f"The archive holds more than the limit of {limits.archive_files:,} files.")
    try:
        # Check the directory's size first, because zipfile parses all of it before files can be counted.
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
    """Return the first `most` bytes of an archive member.

    No more than that is decompressed, whatever size the member's header claims.
    """
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise Unreadable("The file is protected by a password. Create the ZIP again without one.")
    # bzip2 and LZMA are refused because zipfile cannot limit how much data they expand to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _DEFLATE64):
        raise Unreadable(
            "The file uses an unsupported compression method. Create the ZIP again with standard Deflate."
        )
    try:
        if member.compress_type == _DEFLATE64:
            return _inflate64(archive, member, most)
        with archive.open(member) as stream:
            return stream.read(most)
    except MemoryError:
        raise OutOfMemory from None
    except Exception:
        raise Unreadable("The file is damaged inside the archive. Create the ZIP again.") from None


def _inflate64(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    """Decompress a Deflate64 member, which zipfile cannot do. Windows uses this method for large folders."""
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
    """Return the name in Info-ZIP's Unicode Path field, or None if it is absent or out of date.

    The field is out of date if the member was renamed after it was written.
    """
    extra = member.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[4:9] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return extra[9 : 4 + length]
        extra = extra[4 + length :]
    return None


def member_name(member: zipfile.ZipInfo) -> str:
    """Return the member's name as a relative path with forward slashes.

    Parts such as ".." are removed, so the path cannot escape a folder that it is joined to.
    """
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        stored = name.encode("cp437")
        try:
            # macOS and Linux write UTF-8 names without setting the UTF-8 flag.
            name = (_unicode_path(member, stored) or stored).decode()
        except UnicodeError:
            # In East Asian code pages, a backslash can be the second byte of a character.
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
        raise TooLarge(
            f"The archive would grow more than {_BOMB_RATIO} times when unpacked, which X-rays do not. "
            "Create a ZIP that holds only the X-rays."
        )
    for member, following in pairwise(sorted(members, key=lambda member: member.header_offset)):
        if member.header_offset + _LOCAL_HEADER_BYTES + member.compress_size > following.header_offset:
            raise Unreadable(
                "The files in the archive overlap, so it is damaged or malicious. Create the ZIP again."
            )
