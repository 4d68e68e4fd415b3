"""Identifies a file's type from its first bytes.

No pixels are decoded here, so the web process may call it.
"""

import io
import re
import struct
from collections.abc import Callable

from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

HEAD_BYTES = 4096
"""The number of bytes at the start of a file that are enough to identify its type."""
HEADER_REACH = 2**17
"""The number of bytes at the start of a file that are enough to hold its header."""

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
OTHER_ARCHIVE = "This archive is not a ZIP. Unpack it and send its images, or put them in a ZIP."
ZIP_ARCHIVE = "This is a ZIP archive. Upload it as a batch, and not inside another ZIP."
SYSTEM_FILE = "This is an operating system file, not an X-ray."
ICON = f"This image is under {_SMALLEST_FILM_SIDE} pixels wide or high, so it is an icon or a thumbnail."
DICOM_INDEX = "This is a disc's DICOM index, not an X-ray."
UNSUPPORTED = "This image format is not supported. Send the X-ray as DICOM, PNG, JPEG or TIFF."
GIF = "This is a GIF, which is not supported. Send the X-ray as DICOM, PNG, JPEG or TIFF."
OWN_OUTPUT = "This is a result that CXRweb made, not an X-ray."
_UNKNOWN = "This is not a DICOM, PNG, JPEG, TIFF, BMP, WebP or HEIC file, or its start is damaged."

_OTHER_SIGNATURES = {
    rb"\x00\x05\x16\x07|\x00\x00\x00\x01Bud1": SYSTEM_FILE,
    rb"7z\xbc\xaf|Rar!|\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar": OTHER_ARCHIVE,
    rb"%PDF": "This is a PDF document, not an X-ray.",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "This is an office document or part of a program, not an X-ray.",
    rb"MZ|\x7fELF|\xca\xfe\xba\xbe|\xcf\xfa\xed\xfe": "This is a program, not an X-ray.",
    rb"GIF8": GIF,
    rb".{4}ftyp(?:avi[fs]|mif1)|.{4}(?:jP  |JXL )|\xff\x4f\xff\x51|\xff\x0a": UNSUPPORTED,
    rb".{4}ftyp|RIFF": "This is a video or audio file, not an X-ray.",
    rb"\xff\xfe|\xfe\xff|[^\x00-\x08\x0e-\x19]+\Z": "This is text, not an X-ray.",
}

# Office documents and Java programs are ZIP files too. They are recognised by the name of their first member.
_PACKAGE_MEMBERS = (b"[Content_Types]", b"_rels/", b"docProps/", b"xl/", b"word/", b"mimetype", b"META-INF/")

_SOP_CLASS = re.compile(rb"(?:\x02\x00\x02\x00|\x08\x00\x16\x00)(?:UI.\x00|.\x00\x00\x00)([\d.]+)", re.DOTALL)
_MADE_BY_CXRWEB = re.compile(
    rb"\x08\x00\x70\x00(?:LO\x06\x00|\x06\x00\x00\x00)CXRweb|\x00\x08\x00\x70LO\x00\x06CXRweb"
)
_STORAGE = r"1\.2\.840\.10008\.5\.1\.4\.1\.1\."
_REPORT = "This DICOM file is a report. It holds no image."
_CLASSES_WITHOUT_FILM = {
    r"1\.2\.840\.10008\.1\.3\.10": DICOM_INDEX,
    _STORAGE + r"88\.[\d.]+": _REPORT,
    _STORAGE + r"104\.[\d.]+": "This DICOM file is a document. It holds no image.",
    _STORAGE + r"11\.[\d.]+": "This DICOM file is a viewer's display settings. It holds no image.",
    _STORAGE + r"9\.[\d.]+": "This DICOM file is a waveform, such as an ECG. It holds no image.",
    _STORAGE + r"(66(\.\d+)?|481\.[2-9])": "This DICOM file is derived data, not an X-ray.",
}


def film_format(data: bytes) -> str:
    """Return the name of the supported image format that the file starts as, or an empty string."""
    for name, signature in _FILM_SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    return "DICOM" if _is_bare_dicom(data) else ""


def is_archive(head: bytes) -> bool:
    """Return whether these bytes start an ordinary ZIP archive.

    At least 132 bytes are needed to tell one from a spreadsheet or a DICOM file.
    """
    return (
        head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08"))
        and not head[30:64].startswith(_PACKAGE_MEMBERS)
        and not film_format(head)
    )


def not_a_film(data: bytes) -> str:
    """Return why a file from a folder or archive is not an X-ray.

    Return an empty string if it is one, or if it may be a damaged one.
    """
    kind = film_format(data)
    if kind == "DICOM":
        return dicom_without_film(data)
    if kind:
        return ICON if _is_icon(data, kind) else ""
    return describe_other(data)


def describe_other(data: bytes) -> str:
    """Return a message that says what a file is, given that it is not in a supported image format."""
    if not data:
        return EMPTY
    head = data[:HEAD_BYTES]
    if is_archive(head):
        return ZIP_ARCHIVE
    known = (why for signature, why in _OTHER_SIGNATURES.items() if re.match(signature, head, re.DOTALL))
    return next(known, _UNKNOWN)


def dicom_without_film(data: bytes) -> str:
    """Return why a DICOM file's SOP class or manufacturer rules out an X-ray, or an empty string."""
    if _MADE_BY_CXRWEB.search(data, 0, HEAD_BYTES):
        return OWN_OUTPUT
    found = _SOP_CLASS.search(data, 0, HEAD_BYTES)
    sop_class = found[1].decode() if found else ""
    return next((why for uid, why in _CLASSES_WITHOUT_FILM.items() if re.fullmatch(uid, sop_class)), "")


def is_structured_report(data: bytes) -> bool:
    """Return whether these bytes start a DICOM structured report that CXRweb did not make."""
    return film_format(data) == "DICOM" and dicom_without_film(data) == _REPORT


def _is_bare_dicom(data: bytes) -> bool:
    """Return whether this looks like a DICOM dataset that lacks the standard preamble.

    Such a file starts with a low-numbered tag of group 0, 2 or 8, and usually has a DICOM UID soon after.
    """
    if len(data) < 8:
        return False
    tags = (struct.unpack_from(order + "HH", data) for order in "<>")
    low_tag = any(group in (0, 2, 8) and element <= 0x70 for group, element in tags)
    return low_tag and (b"1.2.840.10008." in data[:HEAD_BYTES] or data.startswith(b"\x08\x00"))


def _is_icon(data: bytes, kind: str) -> bool:
    # These three classes parse the header in pure Python, so they are safe to use in the web process.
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
    except Exception:  # This may be a damaged X-ray, so leave it for the decoder to report.
        return False
