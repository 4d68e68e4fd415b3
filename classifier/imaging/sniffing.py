"""What a file is, from its first bytes. No pixel is decoded here, so the web process may call it."""

import io
import re
import struct
from collections.abc import Callable

from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

HEAD_BYTES = 4096
"""Enough of a file's start to tell its kind."""
HEADER_REACH = 2**17
"""Enough to hold its header."""

_SMALLEST_FILM_SIDE = 128

_FILM_SIGNATURES = {
    "DICOM": rb".{128}DICM|DICM\x02\x00",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "WebP": rb"RIFF.{4}WEBP",
    "HEIC": rb".{4}ftyp(?:hei[cxms]|hev[cxms]|m[is]f1(?!.{0,24}avif))",
}

EMPTY = "The file is empty."
OTHER_ARCHIVE = "This archive is not a ZIP. Unpack it, or pack its films as a ZIP."
ZIP_ARCHIVE = "This is a ZIP archive. One is opened only when it is sent as a batch, not inside another."
SYSTEM_FILE = "This is a file that the operating system keeps for itself."
ICON = f"This picture is under {_SMALLEST_FILM_SIDE} pixels wide or high: an icon or thumbnail."
DICOM_INDEX = "This is a disc's DICOM index, not a film."
UNSUPPORTED = "This picture format is not supported. Send the film as DICOM, PNG, JPEG or TIFF."
GIF = "This is a GIF, which is not supported. Send the film as DICOM, PNG, JPEG or TIFF."
OWN_OUTPUT = "This is a result that CXRweb made, not a film."
_UNKNOWN = "This is not a DICOM, PNG, JPEG, TIFF, BMP, WebP or HEIC file, or its start is damaged."

_OTHER_SIGNATURES = {
    rb"\x00\x05\x16\x07|\x00\x00\x00\x01Bud1": SYSTEM_FILE,
    rb"7z\xbc\xaf|Rar!|\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar": OTHER_ARCHIVE,
    rb"%PDF": "This is a PDF document, not a film.",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "This is an office document or part of a program, not a film.",
    rb"MZ|\x7fELF|\xca\xfe\xba\xbe|\xcf\xfa\xed\xfe": "This is a program, not a film.",
    rb"GIF8": GIF,
    rb".{4}ftyp(?:avi[fs]|mif1)|.{4}(?:jP  |JXL )|\xff\x4f\xff\x51|\xff\x0a": UNSUPPORTED,
    rb".{4}ftyp|RIFF": "This is a video or a sound, not a film.",
    rb"\xff\xfe|\xfe\xff|[^\x00-\x08\x0e-\x19]+\Z": "This is text, not a film.",
}

# Office documents and Java programs are ZIPs too; their first member gives them away.
_PACKAGE_MEMBERS = (b"[Content_Types]", b"_rels/", b"docProps/", b"xl/", b"word/", b"mimetype", b"META-INF/")

_SOP_CLASS = re.compile(rb"(?:\x02\x00\x02\x00|\x08\x00\x16\x00)(?:UI.\x00|.\x00\x00\x00)([\d.]+)", re.DOTALL)
_MADE_BY_CXRWEB = re.compile(
    rb"\x08\x00\x70\x00(?:LO\x06\x00|\x06\x00\x00\x00)CXRweb|\x00\x08\x00\x70LO\x00\x06CXRweb"
)
_STORAGE = r"1\.2\.840\.10008\.5\.1\.4\.1\.1\."
_REPORT = "This DICOM file is a report. It holds no picture."
_CLASSES_WITHOUT_FILM = {
    r"1\.2\.840\.10008\.1\.3\.10": DICOM_INDEX,
    _STORAGE + r"88\.[\d.]+": _REPORT,
    _STORAGE + r"104\.[\d.]+": "This DICOM file is a document. It holds no picture.",
    _STORAGE + r"11\.[\d.]+": "This DICOM file is a viewer's display settings. It holds no picture.",
    _STORAGE + r"9\.[\d.]+": "This DICOM file is a waveform, such as an ECG. It holds no picture.",
    _STORAGE + r"(66(\.\d+)?|481\.[2-9])": "This DICOM file is derived data, not a film.",
}


def film_format(data: bytes) -> str:
    """The supported format that these bytes start as, or ""."""
    for name, signature in _FILM_SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    return "DICOM" if _is_bare_dicom(data) else ""


def is_archive(head: bytes) -> bool:
    """Whether this starts a ZIP of files. It takes 132 bytes to tell one from a workbook or a film."""
    return (
        head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08"))
        and not head[30:64].startswith(_PACKAGE_MEMBERS)
        and not film_format(head)
    )


def not_a_film(data: bytes) -> str:
    """Why this member of a folder or archive is no film; "" if it is one, or may be a damaged one."""
    kind = film_format(data)
    if kind == "DICOM":
        return dicom_without_film(data)
    if kind:
        return ICON if _is_icon(data, kind) else ""
    return describe_other(data)


def describe_other(data: bytes) -> str:
    """What a file in none of the supported formats is instead."""
    if not data:
        return EMPTY
    head = data[:HEAD_BYTES]
    if is_archive(head):
        return ZIP_ARCHIVE
    known = (why for signature, why in _OTHER_SIGNATURES.items() if re.match(signature, head, re.DOTALL))
    return next(known, _UNKNOWN)


def dicom_without_film(data: bytes) -> str:
    """What this DICOM file is, if its class or its maker says that it holds no film."""
    if _MADE_BY_CXRWEB.search(data, 0, HEAD_BYTES):
        return OWN_OUTPUT
    found = _SOP_CLASS.search(data, 0, HEAD_BYTES)
    sop_class = found[1].decode() if found else ""
    return next((why for uid, why in _CLASSES_WITHOUT_FILM.items() if re.fullmatch(uid, sop_class)), "")


def is_structured_report(data: bytes) -> bool:
    """Return whether these bytes start a DICOM structured report that CXRweb did not make."""
    return film_format(data) == "DICOM" and dicom_without_film(data) == _REPORT


def _is_bare_dicom(data: bytes) -> bool:
    """A data set without the preamble starts at a low tag of group 0, 2 or 8, and a UID follows soon."""
    if len(data) < 8:
        return False
    tags = (struct.unpack_from(order + "HH", data) for order in "<>")
    low_tag = any(group in (0, 2, 8) and element <= 0x70 for group, element in tags)
    return low_tag and (b"1.2.840.10008." in data[:HEAD_BYTES] or data.startswith(b"\x08\x00"))


def _is_icon(data: bytes, kind: str) -> bool:
    # These three classes read the header in plain Python.
    header_readers: dict[str, Callable[[io.BytesIO], Image.Image]] = {
        "PNG": PngImagePlugin.PngImageFile,
        "JPEG": JpegImagePlugin.JpegImageFile,
        "BMP": BmpImagePlugin.BmpImageFile,
    }
    try:
        return (
            kind in header_readers
            and min(header_readers[kind](io.BytesIO(data[:HEADER_REACH])).size) < _SMALLEST_FILM_SIDE
        )
    except Exception:  # A damaged film: the decoder will name the cause.
        return False
