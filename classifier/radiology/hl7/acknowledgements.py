"""Acknowledgements of HL7 v2 messages, in the original and the enhanced mode."""

import re
import secrets
from datetime import UTC, datetime
from enum import Enum

from classifier.radiology.hl7.segments import Segment, header_of
from classifier.radiology.incoming import BadMessage

APPLICATION = "CXRWEB"
_UNKNOWN_SENDER = header_of(b"MSH|^~\\&|||||||||P|2.5.1")
_CONDITIONS = ("AL", "NE", "ER", "SU")
_LONGEST_ECHO = 250


class Verdict(Enum):
    """The outcome of a message, as (application acknowledgement code, accept code, HL7 error code)."""

    ACCEPTED = ("AA", "CA", "")
    REFUSED = ("AE", "CR", "102")
    """The message itself is at fault, so sending it again will not help."""
    TRY_AGAIN = ("AR", "CE", "207")


_ERROR_NAMES = {"102": "Data type error", "207": "Application internal error"}


def acknowledgement(message: bytes, verdict: Verdict, reason: str = "") -> bytes | None:
    """Build the acknowledgement for a message, or return None if the sender asked for none.

    Only the start of the message is needed. The reply repeats only the routing fields of MSH, so it contains
    no patient data.
    """
    try:
        header = header_of(message)
    except BadMessage:
        header = _UNKNOWN_SENDER
    if not (code := _code(header, verdict)):
        return None
    marks = header.delimiters
    reserved = f"{marks.field}{header.raw(2)}"
    reason = "".join(" " if char in reserved else char for char in reason)

    def echo(number: int) -> str:
        return re.sub(r"[\x00-\x1f]", "", header.raw(number)[:_LONGEST_ECHO])

    version = echo(12) or "2.5.1"
    event = re.sub(r"\W", "", [*header.components(9), ""][1][:3], flags=re.ASCII)
    kind = ["ACK", event, "ACK"] if version >= "2.3.1" else ["ACK", event]
    now = f"{datetime.now(UTC):%Y%m%d%H%M%S}+0000"
    routing = [echo(5) or APPLICATION, echo(6), echo(3), echo(4), now, "", marks.component.join(kind)]
    segments = [
        ["MSH", header.raw(2), *routing, secrets.token_hex(10), echo(11) or "P", version],
        ["MSA", code, echo(10), *([reason[:80]] if reason else [])],
    ]
    if echo(18):
        segments[0] += [""] * 5 + [echo(18)]
    if (error := verdict.value[2]) and version >= "2.5":
        condition = marks.component.join([error, _ERROR_NAMES[error], "HL70357"])
        segments.append(["ERR", "", "", condition, "E", "", "", "", reason])
    return "".join(f"{marks.field.join(fields)}\r" for fields in segments).encode("latin-1")


def _code(header: Segment, verdict: Verdict) -> str:
    """Return the acknowledgement code that MSH-15 and MSH-16 ask for, or an empty string for none.

    A message gets at most one reply, because most senders would mistake a second reply for the
    acknowledgement of their next message.
    """
    if header.value(9).upper() == "ACK":
        return ""
    application_code, accept_code, _ = verdict.value
    accept, application = header.value(15).upper(), header.value(16).upper()
    wanted = ("AL", "SU" if verdict == Verdict.ACCEPTED else "ER")
    if accept in wanted:
        return accept_code
    if application in wanted or application not in _CONDITIONS:
        return application_code
    return "" if accept in _CONDITIONS else accept_code
