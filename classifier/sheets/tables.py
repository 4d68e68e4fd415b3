"""CSV, TSV and XLSX tables as people, Windows and spreadsheets save them.

    table = read_table(data, {"file": ["path"], "label": [], "split": []}, required=["file", "label"])
    for row in table.rows:
        row.number, row["file"], row["split"]  # "" where the cell or the whole column is absent

Each column is asked for by a name, with its other spellings; case, spaces and punctuation in a header do not
matter. The header is the first row that has the required columns, so titles above it are passed over.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from charset_normalizer import from_bytes

from classifier.sheets.limits import MAX_BYTES, MAX_ROWS, BadTable

__all__ = ["BadTable", "Row", "Table", "read_table", "squeeze"]

_HEADER_WITHIN_ROWS = 50
_SEPARATORS = ",;\t|"
# Given more code pages to choose from, the detector misreads even UTF-8 in tables with few accents.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_INVISIBLE = {
    **dict.fromkeys([0x00, 0x1A, 0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF]),
    **dict.fromkeys([0xA0, 0x202F], " "),
}
_FOOTER = re.compile(
    r"#(?!\d)|\(?\d+ rows?\b|[-`=]{3,}|(grand |sub)?totals?\b(?![\w-]*\.\w)"
    r"|(sum|count|notes?|source|page|end of|(report )?(generated|exported|printed|created))([: ]|$)",
    re.IGNORECASE,
)

Cells = list[str]


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet shows it, counting from 1 with the title, the header and blank rows."""
    cells: Mapping[str, str]
    overflows: bool = False
    """Whether it has cells past the header's last, as when a name holds an unquoted separator."""

    def __getitem__(self, column: str) -> str:
        return self.cells[column]


@dataclass(frozen=True)
class Table:
    columns: frozenset[str]
    """The columns asked for that the table has."""
    rows: list[Row]


def squeeze(text: str) -> str:
    """Only the letters and digits, in lower case and without accents: "Accession No." is "accessionno"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def read_table(
    data: bytes, columns: Mapping[str, Iterable[str]], required: Iterable[str | Collection[str]] = ()
) -> Table:
    """The named columns as trimmed text. A tuple in `required` asks for any one of its columns.

    Raises BadTable, whose message names the cause.
    """
    if len(data) > MAX_BYTES:
        raise BadTable(f"The file is larger than the limit of {MAX_BYTES // 10**6} MB for a table.")
    wanted = _Wanted(
        {squeeze(spelling): name for name, spellings in columns.items() for spelling in (name, *spellings)},
        [(need,) if isinstance(need, str) else tuple(need) for need in required],
    )
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadTable(
            "This is an old .xls workbook, or has a password. Save it as .xlsx or CSV without one."
        )
    sheet = _workbook_sheet(data, wanted) if data.startswith(b"PK\x03\x04") else _text_sheet(data, wanted)
    return _table(sheet, wanted)


@dataclass(frozen=True)
class _Wanted:
    names_by_spelling: Mapping[str, str]
    required: Sequence[Sequence[str]]

    def names(self, cells: Cells) -> list[str]:
        return [self.names_by_spelling.get(squeeze(cell), "") for cell in cells]

    def missing(self, cells: Cells) -> list[Sequence[str]]:
        names = self.names(cells)
        return [need for need in self.required if not any(name in names for name in need)]

    def is_header(self, cells: Cells) -> bool:
        return any(self.names(cells)) and not self.missing(cells)

    def no_header(self, rows: list[Cells]) -> BadTable:
        if not any(cell.strip() for cells in rows for cell in cells):
            return BadTable("The table is empty.")
        missing = min(map(self.missing, rows), key=len) or [sorted(set(self.names_by_spelling.values()))]
        named = " and none named ".join(" or ".join(f"'{name}'" for name in need) for need in missing)
        return BadTable(f"The table has no column named {named}. Put the columns' names in its first row.")


def _workbook_sheet(data: bytes, wanted: _Wanted) -> list[Cells]:
    from classifier.sheets.workbooks import visible_sheets  # openpyxl is slow to import.

    sheets = visible_sheets(data)
    fitting = [
        title for title, rows in sheets.items() if any(map(wanted.is_header, rows[:_HEADER_WITHIN_ROWS]))
    ]
    if not fitting:
        raise wanted.no_header([cells for rows in sheets.values() for cells in rows[:_HEADER_WITHIN_ROWS]])
    if len(fitting) > 1:
        raise BadTable(
            f"The sheets '{fitting[0]}' and '{fitting[1]}' both have these columns. Keep only one."
        )
    return sheets[fitting[0]]


def _text_sheet(data: bytes, wanted: _Wanted) -> Iterator[Cells]:
    decoded = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if decoded is None:
        raise BadTable("This is not a CSV or XLSX table. Save it as CSV UTF-8 or as .xlsx.")
    text = str(decoded).translate(_INVISIBLE)
    separators = _SEPARATORS
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(\r\n?|\n)', text, re.IGNORECASE):
        # Spreadsheets hide this line, so it has no row number.
        separators, text = declared[1], text[declared.end() :]
    tops = {
        separator: list(islice(_records(text, separator, strict=False), _HEADER_WITHIN_ROWS))
        for separator in separators
    }
    # The separator is the one that makes a header: no guessing from the counts of commas.
    for separator, top in tops.items():
        if any(map(wanted.is_header, top)):
            return _records(text, separator, strict=True)
    raise wanted.no_header([cells for top in tops.values() for cells in top])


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


def _table(sheet: Iterable[Cells], wanted: _Wanted) -> Table:
    numbered = enumerate(sheet, 1)
    header = [_tidy(cell) for cell in next(cells for _, cells in numbered if wanted.is_header(cells))]
    places: dict[str, int] = {}
    for place, name in enumerate(wanted.names(header)):
        if name and places.setdefault(name, place) != place:
            raise BadTable(
                f"The columns '{header[places[name]]}' and '{header[place]}' could both be '{name}'. "
                "Remove or rename one."
            )
    absent = dict.fromkeys(wanted.names_by_spelling.values(), "")
    rows = []
    for number, raw in numbered:
        if number > MAX_ROWS:
            raise BadTable(f"The table has more than the limit of {MAX_ROWS:,} rows.")
        cells = {name: _tidy(raw[place]) for name, place in places.items() if place < len(raw)}
        is_header_again = all(cells.get(name) == header[place] for name, place in places.items())
        if any(cells.values()) and not is_header_again and not _is_remark(raw, absent | cells, wanted):
            rows.append(Row(number, absent | cells, any(cell.strip() for cell in raw[len(header) :])))
    return Table(frozenset(places), rows)


def _is_remark(raw: Cells, cells: Mapping[str, str], wanted: _Wanted) -> bool:
    """A total, a comment or a report's footer. It starts like one, and has no words where a record must."""
    first = next(cell.strip() for cell in raw if cell.strip())
    if not _FOOTER.match(first):
        return False
    worded = {name for name, cell in cells.items() if any(map(str.isalpha, cell)) and cell != first}
    is_complete = all(any(cells[name] for name in need) for need in wanted.required)
    return not (worded and is_complete)


def _tidy(cell: str) -> str:
    """Without padding, or the ="007" and '007 with which people keep a spreadsheet off their zeros."""
    cell = unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).strip()
    if guarded := re.fullmatch(r'="(.*)"|\'(.*)\'|\'(.*)', cell):
        return guarded[guarded.lastindex or 0].strip()
    return cell
