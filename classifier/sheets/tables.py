"""Reading of CSV, TSV and XLSX files in their common encodings and dialects.

Every row below the header that contains text is kept.
"""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from charset_normalizer import from_bytes
from more_itertools import rstrip

from classifier.sheets.limits import MAX_BYTES, MAX_REPORT_BYTES, MAX_REPORT_ROWS, MAX_ROWS, BadTable

__all__ = ["BadTable", "Table", "read_table", "squeeze"]

_HEADER_WITHIN_ROWS = 50
_SEPARATORS = ",;\t|"
# Given more code pages to choose from, the detector misreads even UTF-8 in tables with few accents.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_INVISIBLE = {
    **dict.fromkeys("\x00\x1a\xad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff", ""),
    **dict.fromkeys("\xa0\u202f", " "),
}
_LINE = re.compile(r".*\n")
_GUARDED = re.compile(r'="(.*)"|\'(.*)\'|\'(.*)')

# The default of 131,072 characters is less than the longest report. The file's size is limited instead.
csv.field_size_limit(MAX_REPORT_BYTES)

Cells = list[str]
Fit = Callable[[Cells], float]
"""A function that returns the fraction of the required columns that a candidate header row names."""


@dataclass(frozen=True)
class Table:
    header: Cells
    rows: list[tuple[int, Cells]]
    """Each data row with its spreadsheet row number, which counts titles, the header and blank rows."""
    header_row: int = 1
    short_rows: Collection[int] = ()
    """The numbers of the rows of a text file that have fewer separators than its header."""

    @cached_property
    def names(self) -> list[str]:
        """Return a unique name for each column, adding the column number to a blank or repeated heading."""
        names: dict[str, None] = {}
        for number, name in enumerate(self.header, 1):
            names[name if name and name not in names else f"{name} (column {number})".strip()] = None
        return list(names)


def squeeze(text: str) -> str:
    """Normalise text for comparison, keeping only its letters and digits, in lower case and unaccented.

    For example, "Accession No." becomes "accessionno".
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def read_table(data: bytes, fit: Fit, *, of_reports: bool = False, percentages: bool = False) -> Table:
    """Read a file into a table of trimmed text cells, skipping any title rows above the header.

    Raise BadTable if the file cannot be read. With `of_reports`, the size limits are higher and quotation
    marks must be correct, because a stray one in free text would truncate a report or join it to the next.
    With `percentages`, a workbook cell that shows 87.5% is read as "87.5%", as it would be from a CSV file.
    """
    most_bytes, most_rows = (MAX_REPORT_BYTES, MAX_REPORT_ROWS) if of_reports else (MAX_BYTES, MAX_ROWS)
    if len(data) > most_bytes:
        raise BadTable(
            f"The file is larger than the limit of {most_bytes // 10**6} MB. Split it into smaller files."
        )
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadTable(
            "This is an old .xls workbook, or has a password. Save it as .xlsx or CSV without one."
        )
    is_workbook = data.startswith(b"PK\x03\x04")
    numbered = enumerate(
        _workbook_sheet(data, fit, most_bytes, percentages)
        if is_workbook
        else _text_sheet(data, fit, of_reports),
        1,
    )
    top = list(islice(numbered, _HEADER_WITHIN_ROWS))
    header_row, header = max(top, key=lambda row: _rank(row[1], fit), default=(0, []))
    if not any(map(_tidy, header)):
        raise BadTable("The table is empty.")
    rows, short_rows = [], []
    for number, raw in chain(top[header_row:], numbered):
        if number > most_rows:
            raise BadTable(
                f"The table has more than the limit of {most_rows:,} rows. Split it into smaller files."
            )
        if cells := list(rstrip(map(_tidy, raw), lambda cell: not cell)):
            rows.append((number, cells))
            if len(raw) < len(header) and not is_workbook:
                short_rows.append(number)
    return Table(list(map(_tidy, header)), rows, header_row, short_rows)


def _rank(cells: Cells, fit: Fit) -> tuple[float, int]:
    """Return a sort key that is highest for the row most likely to be the header.

    That is the first row that names all the required columns. If none does, it is the row that names the
    most, and ties go to the row with the most filled cells.
    """
    share = fit(cells)
    return share, 0 if share == 1 else sum(bool(cell.strip()) for cell in cells)


def _best_rank(rows: Iterable[Cells], fit: Fit) -> tuple[float, int]:
    return max((_rank(cells, fit) for cells in islice(rows, _HEADER_WITHIN_ROWS)), default=(0, 0))


def _workbook_sheet(data: bytes, fit: Fit, most_bytes: int, percentages: bool) -> list[Cells]:
    from classifier.sheets.workbooks import visible_sheets  # openpyxl is slow to import.

    sheets = visible_sheets(data, most_bytes, percentages)
    ranks = {title: _best_rank(rows, fit) for title, rows in sheets.items()}
    if len(fitting := [title for title, rank in ranks.items() if rank[0] == 1]) > 1:
        raise BadTable(
            f"The sheets '{fitting[0]}' and '{fitting[1]}' both have these columns. Keep only one."
        )
    return sheets[max(ranks, key=ranks.__getitem__)] if sheets else []


def _decoded(data: bytes) -> str:
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    if (decoded := matches.best()) is None:
        raise BadTable("This is not a CSV or XLSX table. Save it as CSV UTF-8 or as .xlsx.")
    if decoded.encoding == "cp1252":  # The detector wrongly prefers cp1252 for some valid UTF-8.
        decoded = next((each for each in matches if each.encoding == "utf_8"), decoded)
    return str(decoded)


def _text_sheet(data: bytes, fit: Fit, exact_quotes: bool) -> Iterator[Cells]:
    text = _visible(_decoded(data)).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") + "\n"
    separators = _SEPARATORS
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):
        # Spreadsheets hide this line, so it has no row number.
        separators, text = declared[1], text[declared.end() :] or "\n"
    # Choose the separator that gives the best header row, which is more reliable than counting commas.
    separator = max(separators, key=lambda each: _best_rank(_records(text, each, strict=False), fit))
    if exact_quotes:  # Padding after a closing quotation mark is harmless.
        text = re.sub(rf'" +(?={re.escape(separator)}|\n)', '"', text)
    return _records(text, separator, strict=True, exact_quotes=exact_quotes)


def _records(text: str, separator: str, *, strict: bool, exact_quotes: bool = False) -> Iterator[Cells]:
    """Yield the rows of delimited text as lists of cells.

    With `strict`, raise BadTable for an unclosed quotation mark, which would absorb the rows below it.
    """
    end_mark = "\ue000"
    # Spreadsheets save formatted but empty rows too, up to a million of them.
    end = text.index("\n", len(text.rstrip(f"\n{separator}"))) + 1
    lines = chain((line[0] for line in _LINE.finditer(text, 0, end)), [end_mark])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=exact_quotes)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):  # noqa: B007
            if cells == [end_mark]:
                return
            yield cells
    except csv.Error:
        number += 1
    if strict:
        raise BadTable(
            f"Row {number} opens a quotation mark that is not closed at the end of its cell. "
            "Inside a quoted cell, each quotation mark must be written twice."
        )


def _visible(text: str) -> str:
    # This is many times faster than `str.translate` on long texts.
    for character, replacement in _INVISIBLE.items():
        text = text.replace(character, replacement)
    return text


def _tidy(cell: str) -> str:
    """Return a cell without padding, or the ="007" and '007 escapes that protect leading zeros."""
    cell = unicodedata.normalize("NFC", _visible(cell)).strip()
    if guarded := _GUARDED.fullmatch(cell):
        return guarded[guarded.lastindex or 0].strip()
    return cell
