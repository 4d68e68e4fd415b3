"""Keeps users' text as text when a CSV is opened in a spreadsheet, and recognises where that has failed."""

import re

FORMULA_STARTS = ("=", "+", "-", "@")
# Leading zeros, more digits than a spreadsheet shows, or what it takes for an exponent, a date or a time.
ALTERED_BY_SPREADSHEETS = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+|\d+([-/.,:]\d+)+")
# What a spreadsheet leaves of an id that it took for a number, and its error values.
MANGLED_NUMBER = re.compile(r"\d([.,]\d+E\+?|E\+)\d+|\d+[.,]0{1,2}|#(N/A|[A-Z/0]+[!?])|#{3,}", re.IGNORECASE)


def as_text(value: str) -> str:
    """Stops a formula from running."""
    runs = value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))
    return f"'{value}" if runs else value


def as_identifier(value: str) -> str:
    """Also stops an id from being turned into a number or a date."""
    return f"'{value}" if ALTERED_BY_SPREADSHEETS.fullmatch(value) else as_text(value)
