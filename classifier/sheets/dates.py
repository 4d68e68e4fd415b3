"""Parsing of dates and times in spreadsheets. The order of day and month is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache

from classifier.sheets.label_words import UnclearWord

DAY_FIRST, MONTH_FIRST = "day_first", "month_first"
END_OF_DAY = time(23, 59, 59)

_TIME = re.compile(r"[ T,]+\d{1,2}:\d\d.*")
_CLOCK = re.compile(
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(:(?P<second>\d\d)([.,:]\d+)?)?\s*((?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?\s*(?P<offset>[+-]\d\d(:?\d\d)?)?",
    re.IGNORECASE,
)
_COMPACT_MOMENT = re.compile(r"(\d{8})[ T]?(\d\d)(\d\d)(\d\d)?(?:\.\d+)?(Z|[+-]\d{4})?")
_SERIAL = re.compile(r"\d{5}([.,]\d{1,20})?")
_YEAR_FIRST = re.compile(r"\d{4}-(\d\d)-(\d\d)")
_EITHER_WAY = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d\d)")
_PLAIN = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %y",
    "%b %d %Y",
    "%b %d, %Y",
    "%B %d, %Y",
)


def order_shown_by(column: Iterable[str]) -> str:
    """Return DAY_FIRST or MONTH_FIRST, judging by where the column's dates have a number above 12.

    Return "" if no date has such a number, or if the dates contradict each other.
    """
    parts = [found for text in column if (found := _EITHER_WAY.fullmatch(_TIME.sub("", text)))]
    day_first, month_first = (any(int(each[place]) > 12 for each in parts) for place in (1, 2))
    return "" if day_first == month_first else DAY_FIRST if day_first else MONTH_FIRST


def is_half_converted(column: Iterable[str]) -> bool:
    """Return whether a spreadsheet program seems to have swapped the day and month of these dates.

    A program that expects the other order converts only the dates that are valid in both orders, and leaves
    the rest as text.
    """
    days = {_TIME.sub("", text) for text in column}
    converted = [found for day in days if (found := _YEAR_FIRST.fullmatch(day))]
    left = [found for day in days if (found := _EITHER_WAY.fullmatch(day))]
    return (
        bool(left)
        and any(each[1] != each[2] for each in converted)
        and all(int(each[2]) <= 12 for each in converted)
        and all(max(int(each[1]), int(each[2])) > 12 for each in left)
    )


def parse_moment(text: str, order: str, clock: str = "") -> datetime:
    """Parse a date and an optional time, which can be in `text` or in `clock`.

    A date without a time is read as the end of that day. So is midnight, because databases and spreadsheets
    write midnight for a date that has no time.
    """
    if _SERIAL.fullmatch(text):
        raise UnclearWord(f"A spreadsheet has turned the date into '{text}'. Format its column as dates.")
    if compact := _COMPACT_MOMENT.fullmatch(text):
        text = f"{compact[1]} {compact[2]}:{compact[3]}:{compact[4] or '00'}{compact[5] or ''}"
    day, own = _date_of(_TIME.sub("", text), order), _TIME.search(text)
    at = _parse_time(own[0].lstrip(" T,")) if own else time()
    if clock and at == time():
        beside_date = _TIME.search(clock)
        at = _parse_time(beside_date[0].lstrip(" T,") if beside_date else clock)
    is_midnight = at.replace(tzinfo=None) == time()
    return datetime.combine(day, END_OF_DAY if is_midnight else at, at.tzinfo)


def _parse_time(text: str) -> time:
    is_compact = re.fullmatch(r"\d{4}(\d\d)?", text)
    if found := _CLOCK.fullmatch(":".join(re.findall(r"\d\d", text)) if is_compact else text):
        hour = int(found["hour"])
        if found["half"] and hour <= 12:
            hour = hour % 12 + (12 if found["half"] in "pP" else 0)
        with suppress(ValueError):
            zone = time.fromisoformat(f"00:00{found['offset']}").tzinfo if found["offset"] else None
            zone = zone or (UTC if found["utc"] else None)
            return time(hour, int(found["minute"]), int(found["second"] or 0), tzinfo=zone)
    raise UnclearWord(f"'{text[:40]}' is not a time of day. Write it as 14:30 or 14:30+01:00.")


@lru_cache(maxsize=4096)
def _date_of(day: str, order: str) -> date:
    return parse_date(day, order)


def parse_date(text: str, order: str) -> date:
    day, forms = _TIME.sub("", text), list(_PLAIN)
    if re.fullmatch(r"\d{8}", day):
        forms = ["%Y%m%d"]
    elif found := _EITHER_WAY.fullmatch(day):
        if not order and int(found[1]) != int(found[2]):
            raise UnclearWord(f"'{day}' could have the day or the month first. Choose the order of dates.")
        start = "%m/%d" if order == MONTH_FIRST else "%d/%m"
        day, forms = day.replace("-", "/"), [f"{start}/%Y", f"{start}/%y"]
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(day, form).date()  # noqa: DTZ007
    raise UnclearWord(f"'{text[:40]}' is not a valid date. Write it as 2021-05-06.")
