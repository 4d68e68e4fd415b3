"""Escaping of CSV cells so that spreadsheet programs keep them as text, and detection of altered cells."""

import re

FORMULA_STARTS = ("=", "+", "-", "@")
# Values that a spreadsheet program would change: those with leading zeros or 12 or more digits, and those
# that look like an exponent, a date or a time.
ALTERED_BY_SPREADSHEETS = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+|\d+([-/.,:]\d+)+")
# An identifier that a spreadsheet program has rewritten as a number (1.23E+11), or an error value (#N/A).
MANGLED_NUMBER = re.compile(r"\d([.,]\d+E\+?|E\+)\d+|\d+[.,]0{1,2}|#(N/A|[A-Z/0]+[!?])|#{3,}", re.IGNORECASE)


def as_text(value: str) -> str:
    """Prefix an apostrophe to a value that a spreadsheet program would otherwise run as a formula."""
    runs = value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r"))
    return f"'{value}" if runs else value


def as_identifier(value: str) -> str:
    """Escape an identifier so that a spreadsheet program does not read it as a formula, number or date."""
    return f"'{value}" if ALTERED_BY_SPREADSHEETS.fullmatch(value) else as_text(value)
