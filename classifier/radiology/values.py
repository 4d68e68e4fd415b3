"""Size limits, and helpers for identifiers, times and text encodings, shared by all report formats."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from itertools import islice

from more_itertools import unique_everseen

from classifier.radiology.incoming import BadMessage

MOST_BYTES = 16 << 20
MOST_REPORTS = 1000
MOST_IDENTIFIERS = 50
LONGEST_VALUE = 200
PLAUSIBLE_YEARS = range(1900, 2200)
TOO_LARGE = f"The message is larger than {MOST_BYTES >> 20} MiB. Send it without embedded images."
TOO_MANY_REPORTS = f"The message holds more than {MOST_REPORTS:,} reports. Send them in smaller parts."

# Control characters and surrogates, some of which cannot be stored in a database or encoded as UTF-8.
UNSTORABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COMPACT_TIME = re.compile(
    r"(\d{4})(\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(?:\.?(\d{1,6}))?)?)?)?(?:([+-])(\d\d):?(\d\d))?",
    re.ASCII,
)


def check_size(data: bytes) -> None:
    if len(data) > MOST_BYTES:
        raise BadMessage(TOO_LARGE)


def one_line(value: str) -> str:
    return " ".join(UNSTORABLE.sub(" ", value.strip()[:LONGEST_VALUE]).split())


def distinct(values: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct non-empty values in their original order, each reduced to one line."""
    return tuple(islice(unique_everseen(filter(None, map(one_line, values))), MOST_IDENTIFIERS))


def description(names: Iterable[str]) -> str:
    """Join the names and codes that a sender gave for an examination."""
    return "; ".join(distinct(names))[: 5 * LONGEST_VALUE]


def decoded(data: bytes, declared: str = "") -> str:
    """Decode text whose character set may be undeclared or wrongly declared.

    UTF-8 is tried first, because text in another character set is almost never valid UTF-8.
    """
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", "replace")
    for encoding in ("utf-8-sig", declared or "cp1252", "cp1252"):
        with suppress(UnicodeError):
            return data.decode(encoding)
    return data.decode("latin-1")


def compact_time(value: str) -> datetime | None:
    """Parse a time as HL7 v2, CDA and DICOM write it, or return None if it is not valid."""
    if not (found := _COMPACT_TIME.fullmatch(value.strip())):
        return None
    year, month, day, hour, minute, second = (int(each or 0) for each in found.groups()[:6])
    fraction, sign, hours, minutes = found.groups()[6:]
    with suppress(ValueError):
        zone = timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes))) if sign else None
        microsecond = int((fraction or "").ljust(6, "0"))
        return (
            datetime(year, month, day, hour, minute, second, microsecond, zone)
            if year in PLAUSIBLE_YEARS
            else None
        )
    return None


def iso_time(value: str) -> datetime | None:
    """Parse an ISO 8601 time, or return None if it is not valid."""
    with suppress(ValueError):
        time = datetime.fromisoformat(value.strip())
        return time if time.year in PLAUSIBLE_YEARS else None
    return None
