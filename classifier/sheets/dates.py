"""Dates as sheets hold them. Day and month are never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

from classifier.sheets.label_words import UnclearWord

DAY_FIRST, MONTH_FIRST = "day_first", "month_first"

_TIME = re.compile(r"[ T,]+\d{1,2}:\d\d.*")
_EITHER_WAY = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d\d)")
_PLAIN = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
)


def order_shown_by(column: Iterable[str]) -> str:
    """A number over 12 can only be a day. Empty if the column has none, or contradicts itself."""
    parts = [found for text in column if (found := _EITHER_WAY.fullmatch(_TIME.sub("", text)))]
    day_first, month_first = (any(int(each[place]) > 12 for each in parts) for place in (1, 2))
    return "" if day_first == month_first else DAY_FIRST if day_first else MONTH_FIRST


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
    raise UnclearWord(f"'{text[:40]}' is no date. Write it as 2021-05-06.")
