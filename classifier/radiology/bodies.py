"""Conversion of a report's body to plain text, or to the reason why it cannot be read."""

import base64
import re
from collections.abc import Iterable
from typing import NamedTuple

from classifier.radiology import markup, narrative, values
from classifier.radiology.incoming import MOST_CHARACTERS, BadMessage, Unreadable

_SNIFFED = 4096
# The media type given to a file embedded in a CDA document. It prevents unlimited nesting of documents.
_EMBEDDED = "embedded"
_HTML = re.compile(r"<(!doctype html|html|body|div|p|br|span|table|pre|h[1-6]|b|font)[\s/>]", re.IGNORECASE)
_CDA = re.compile(r"<(\w+:)?ClinicalDocument[\s>]")
_OTHER_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\x1f\x8b")
_OTHER_TYPES = re.compile(r"image|audio|video|word|opendocument|dicom|zip|jpe?g|tiff?|png|gif")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]++")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]*+")
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_SPACES = str.maketrans({"\xa0": " ", "\xad": None, "\ufeff": None, "\u200b": None})


class Body(NamedTuple):
    text: str = ""
    unreadable: Unreadable | None = None


def plain(text: str) -> Body:
    """Return plain text with line feeds as line ends, and without control characters."""
    text = values.UNSTORABLE.sub(" ", _LINE_END.sub("\n", text)).translate(_SPACES)
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.split("\n"))).strip()
    if len(text) > MOST_CHARACTERS:
        return Body(unreadable=Unreadable.TOO_LONG)
    return Body(f"{text}\n") if text else Body(unreadable=Unreadable.EMPTY)


def from_text(text: str, media_type: str = "") -> Body:
    """Convert a body to plain text, detecting its format from its content.

    The declared media type is only a hint, because senders often declare the wrong type or none.
    """
    text = text.lstrip("\ufeff \t\r\n")
    start = text[:_SNIFFED]
    if start.startswith(("%PDF-", "JVBERi0")):
        return Body(unreadable=Unreadable.PDF)
    if start.startswith("{\\rtf"):
        try:
            return plain(markup.rtf_to_plain_text(text))
        except ValueError:
            return Body(unreadable=Unreadable.DAMAGED)
    if start.startswith("<") and _CDA.search(text):
        try:
            return from_cda(narrative.parse(text), may_embed=media_type != _EMBEDDED)
        except BadMessage:
            return Body(unreadable=Unreadable.DAMAGED)
    if "html" in media_type.lower() or _HTML.search(start):
        return plain(markup.html_to_text(text))
    if start.startswith("<?xml"):
        return Body(unreadable=Unreadable.OTHER_FORMAT)
    return plain(text)


def from_bytes(data: bytes, media_type: str = "") -> Body:
    if b"%PDF-" in data[:1024] or "pdf" in media_type.lower():
        return Body(unreadable=Unreadable.PDF)
    text = values.decoded(data)
    is_binary = data.startswith(_OTHER_SIGNATURES) or "\0" in text[:_SNIFFED].rstrip("\0")
    if not text.startswith("{\\rtf") and (is_binary or _OTHER_TYPES.search(media_type.lower())):
        return Body(unreadable=Unreadable.OTHER_FORMAT)
    return from_text(text, media_type)


def from_base64(data: str, media_type: str = "") -> Body:
    """Read a body in base 64, which may be broken over lines or made of separately padded pieces."""
    if "pdf" in media_type.lower():
        return Body(unreadable=Unreadable.PDF)
    data = "".join(data.split())
    pieces = _BASE64_RUN.findall(data)
    if not _BASE64.fullmatch(data) or any(len(piece) % 4 == 1 for piece in pieces):
        return Body(unreadable=Unreadable.DAMAGED)
    return from_bytes(b"".join(base64.b64decode(f"{piece}==") for piece in pieces), media_type)


def reference_to(media_type: str) -> Body:
    """Return an unreadable body for a report that the sender only links to. Links are never fetched."""
    return Body(unreadable=Unreadable.PDF if "pdf" in media_type.lower() else Unreadable.OTHER_FORMAT)


def why_none_is_readable(bodies: Iterable[Body]) -> Body:
    reasons = (each.unreadable for each in bodies if each.unreadable not in (None, Unreadable.EMPTY))
    return Body(unreadable=next(reasons, Unreadable.EMPTY))


def from_cda(document: narrative.Element, may_embed: bool = True) -> Body:
    """Read the sections of a CDA document, or else the file that it wraps."""
    wrapped = document.find("component/nonXMLBody/text")
    if wrapped is None:
        return plain(narrative.text_of_sections(document))
    media_type, content = wrapped.get("mediaType", ""), (wrapped.text or "").strip()
    if not (content and may_embed) or wrapped.get("compression") or _OTHER_TYPES.search(media_type):
        return reference_to(media_type)
    if "pdf" in media_type.lower():
        return Body(unreadable=Unreadable.PDF)
    return (from_base64 if wrapped.get("representation") == "B64" else from_text)(content, _EMBEDDED)
