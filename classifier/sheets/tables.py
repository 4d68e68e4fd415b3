"""CSV, TSV and XLSX tables as people, Windows and spreadsheets save them. No row with text is dropped."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from charset_normalizer import from_bytes
from more_itertools import rstrip

from classifier.sheets.limits import MAX_BYTES, MAX_ROWS, BadTable

__all__ = ["BadTable", "Table", "read_table", "squeeze"]

_HEADER_WITHIN_ROWS = 50
_SEPARATORS = ",;\t|"
# Given more code pages to choose from, the detector misreads even UTF-8 in tables with few accents.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_INVISIBLE = {
    **dict.fromkeys([0x00, 0x1A, 0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF]),
    **dict.fromkeys([0xA0, 0x202F], " "),
}

Cells = list[str]
Fit = Callable[[Cells], float]
"""The share of the needed columns that a row would name, if it were the header."""


@dataclass(frozen=True)
class Table:
    header: Cells
    rows: list[tuple[int, Cells]]
    """Each with its number in a spreadsheet, which counts titles, the header and blank rows."""
    header_row: int = 1

    @cached_property
    def names(self) -> list[str]:
        """The header, with a name for each blank column and none twice."""
        names: dict[str, None] = {}
        for number, name in enumerate(self.header, 1):
            names[name if name and name not in names else f"{name} (column {number})".strip()] = None
        return list(names)


def squeeze(text: str) -> str:
    """Only the letters and digits, in lower case and without accents: "Accession No." is "accessionno"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def read_table(data: bytes, fit: Fit) -> Table:
    """Trimmed text. Titles above the header are passed over. Raises BadTable, which names the cause."""
    if len(data) > MAX_BYTES:
        raise BadTable(f"The file is larger than the limit of {MAX_BYTES // 10**6} MB for a table.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadTable(
            "This is an old .xls workbook, or has a password. Save it as .xlsx or CSV without one."
        )
    numbered = enumerate(
        _workbook_sheet(data, fit) if data.startswith(b"PK\x03\x04") else _text_sheet(data, fit), 1
    )
    top = list(islice(numbered, _HEADER_WITHIN_ROWS))
    header_row, header = max(top, key=lambda row: _rank(row[1], fit), default=(0, []))
    if not any(map(_tidy, header)):
        raise BadTable("The table is empty.")
    rows = []
    for number, raw in chain(top[header_row:], numbered):
        if number > MAX_ROWS:
            raise BadTable(f"The table has more than the limit of {MAX_ROWS:,} rows.")
        if cells := list(rstrip(map(_tidy, raw), lambda cell: not cell)):
            rows.append((number, cells))
    return Table(list(map(_tidy, header)), rows, header_row)


def _rank(cells: Cells, fit: Fit) -> tuple[float, int]:
    """The header is the first row that names all the needed columns, or else the fullest that names most."""
    share = fit(cells)
    return share, 0 if share == 1 else sum(bool(cell.strip()) for cell in cells)


def _best_rank(rows: Iterable[Cells], fit: Fit) -> tuple[float, int]:
    return max((_rank(cells, fit) for cells in islice(rows, _HEADER_WITHIN_ROWS)), default=(0, 0))


def _workbook_sheet(data: bytes, fit: Fit) -> list[Cells]:
    from classifier.sheets.workbooks import visible_sheets  # openpyxl is slow to import.

    sheets = visible_sheets(data)
    ranks = {title: _best_rank(rows, fit) for title, rows in sheets.items()}
    if len(fitting := [title for title, rank in ranks.items() if rank[0] == 1]) > 1:
        raise BadTable(
            f"The sheets '{fitting[0]}' and '{fitting[1]}' both have these columns. Keep only one."
        )
    return sheets[max(ranks, key=ranks.__getitem__)] if sheets else []


def _text_sheet(data: bytes, fit: Fit) -> Iterator[Cells]:
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    if (decoded := matches.best()) is None:
        raise BadTable("This is not a CSV or XLSX table. Save it as CSV UTF-8 or as .xlsx.")
    if decoded.encoding == "cp1252":  # The detector prefers it to valid UTF-8 that has a few symbols.
        decoded = next((each for each in matches if each.encoding == "utf_8"), decoded)
    text = str(decoded).translate(_INVISIBLE)
    separators = _SEPARATORS
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(\r\n?|\n)', text, re.IGNORECASE):
        # Spreadsheets hide this line, so it has no row number.
        separators, text = declared[1], text[declared.end() :]
    # The separator is the one that makes the best header: no guessing from the counts of commas.
    separator = max(separators, key=lambda each: _best_rank(_records(text, each, strict=False), fit))
    return _records(text, separator, strict=True)


def _records(text: str, separator: str, *, strict: bool) -> Iterator[Cells]:
    """Rows of cells. A quotation mark left open would swallow the rows below it, which `strict` refuses."""
    end_mark = "\ue000"
    # Spreadsheets save formatted but empty rows too, up to a million of them.
    filled = text.rstrip(f"\r\n{separator}").replace("\r\r\n", "\n")
    lines = io.StringIO(f"{filled}\n{end_mark}", newline=None)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):  # noqa: B007
            if cells == [end_mark]:
                return
            yield cells
    except csv.Error:
        number += 1
    if strict:
        raise BadTable(f"Row {number} opens a quotation mark that is never closed.")


def _tidy(cell: str) -> str:
    """Without padding, or the ="007" and '007 with which people keep a spreadsheet off their zeros."""
    cell = unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).strip()
    if guarded := re.fullmatch(r'="(.*)"|\'(.*)\'|\'(.*)', cell):
        return guarded[guarded.lastindex or 0].strip()
    return cell
