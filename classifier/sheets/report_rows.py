"""Grouping of a RIS export's rows into records: notes are marked, and each report's lines are joined."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from classifier.sheets import report_cells
from classifier.sheets.report_columns import IMPORT_COLUMNS, KEYS, TEXTS
from classifier.sheets.tables import BadTable, Table

_VERSION = ("patient_id", "status", "date", "time", "examination", "modality")
_COUNTED = r"(rows?|records?|reports?|results?|exams?)"
# `_TOTAL` matches a total or note anywhere in the sheet. `_FOOTER` applies only after the last report.
_TOTAL = re.compile(
    rf"# |\W*((grand |sub-?)?totals?( {_COUNTED})?\W*(\d|$)|page \d|\d[\d,.]* {_COUNTED}\b)", re.IGNORECASE
)
_FOOTER = re.compile(
    r"\W*(end of |(report )?(exported|generated|printed|created|run)[ :]"
    r"|(source|notes?|count|completion time):)",
    re.IGNORECASE,
)
_A_COUNT = re.compile(rf"[\d,. ]*{_COUNTED}?", re.IGNORECASE)
_NOTE = "The row is a total or a note."
_PROSE = re.compile(r"[^\W\d]{2}\s|\s[^\W\d]{2}|[^\W\d][.:]$")
_LINE_NUMBER = re.compile(r"(\d{1,9})([.,]0+)?", re.ASCII)


@dataclass(slots=True)
class Record:
    """The cells of one row. If a report has a row for each of its lines, those rows make one record."""

    number: int
    """The number of the record's first row, as a spreadsheet shows it."""
    cells: dict[str, str]
    """The cells by the column's role, such as "accession". A column that the sheet lacks is empty."""
    problem: str = ""
    """The reason why the record cannot be imported, or an empty string."""
    note: str = ""
    """Why the row is skipped, if it is a total, a repeated header or other decoration."""

    @property
    def key(self) -> str:
        return self.cells["id"] or self.cells["accession"].upper() or self.cells["study_uid"]


def records_of(table: Table, columns: Mapping[str, str]) -> list[Record]:
    """Return the sheet's records in order. Raise BadTable if the layout could truncate a report unnoticed."""
    records = list(_rows(table, columns))
    _mark_notes(table, records)
    filled = [each for each in records if not each.note]
    has_lines = "line" in columns and not _counts_rows(filled)
    for column in columns.keys() & TEXTS:
        # Rows that each hold one line are short by design, so they are not used to detect a column width.
        whole_texts = (each.cells[column] for each in filled if not has_lines)
        _mark_cut(filled, column, report_cells.width_of_column(whole_texts))
    if not has_lines:
        return records
    notes = [each for each in records if each.note]
    return sorted([*notes, *_join_lines(filled)], key=lambda each: each.number)


def _rows(table: Table, columns: Mapping[str, str]) -> Iterator[Record]:
    places = {column: table.names.index(name) for column, name in columns.items()}
    header = {column: table.header[place] for column, place in places.items()}
    absent = dict.fromkeys(["id", *IMPORT_COLUMNS], "")
    for number, raw in table.rows:
        cells = {column: raw[place] for column, place in places.items() if place < len(raw)}
        record = Record(number, absent | cells)
        if cells == header:
            record.note = "The row repeats the header."
        elif len(raw) > len(table.header):
            record.problem = (
                "The row has more cells than the header. Put quotation marks around a cell with a separator."
            )
        elif all(cell and not cell.strip("-=+:` ") for cell in raw):
            record.note = "The row is only a separator line."
        yield record


def _mark_notes(table: Table, records: Sequence[Record]) -> None:
    """Mark totals and footers as notes. Raise BadTable if a row seems to continue the report above it."""
    short, above = set(table.short_rows), None
    last = max((each.number for each in records if _has_key(each)), default=0)
    for record, (_, raw) in zip(records, table.rows, strict=True):
        first, text = next(filter(None, raw)), "".join(record.cells[column] for column in TEXTS)
        if record.note:
            continue
        is_total = _TOTAL.match(first) and (record.number in short or _A_COUNT.fullmatch(text))
        is_last = record.number > last
        if is_total or (is_last and _FOOTER.match(first) and (record.number in short or not text)):
            record.note, record.problem = _NOTE, ""
        elif not (above and record.number in short and _PROSE.search(raw[0])) or _has_key(record):
            above = record
        elif is_last and record.number > above.number + 1:
            record.note = _NOTE
        else:
            raise BadTable(
                f"Row {record.number} seems to continue the report in row {above.number}. Export the sheet "
                "again as XLSX, or with quotation marks around the cells that have line breaks."
            )


def _has_key(record: Record) -> bool:
    """Return whether a row has report text and an identifier that does not look like part of a sentence."""
    keys = [record.cells[column] for column in KEYS]
    return any(each and not _PROSE.search(each) for each in keys) and any(map(record.cells.get, TEXTS))


def _mark_cut(records: Sequence[Record], column: str, width: int) -> None:
    cause = "Excel's limit of " if width == report_cells.EXCEL_CELL else ""
    for record in records:
        if report_cells.is_cut(record.cells[column], width):
            record.problem = record.problem or (
                f"The text seems to have been cut at {cause}{width:,} characters. Export the whole report, "
                "as CSV if it is too long for a spreadsheet."
            )


def _counts_rows(records: Sequence[Record]) -> bool:
    """Return whether the line column merely numbers the sheet's rows, and each row is a whole report."""
    numbers, keys = ({each.cells["line"] for each in records}, {each.key for each in records})
    return len(numbers) == len(keys) == len(records) > 1


def _join_lines(records: Sequence[Record]) -> Iterator[Record]:
    by_key = defaultdict(list)
    for record in records:
        by_key[record.key].append(record)
    yield from by_key.pop("", [])
    joined = [_joined(version) for lines in by_key.values() for version in _versions(lines)]
    if width := report_cells.fixed_width([each.cells["report"].split("\n") for each in joined]):
        raise BadTable(
            f"The reports' lines seem to be cut every {width:,} characters, so words may be split. "
            "Export each report in one cell."
        )
    yield from joined


def _versions(lines: Sequence[Record]) -> list[Sequence[Record]]:
    """Group the lines with one identifier into report versions, by status, date and other details.

    A detail that is given on some lines and is blank on the others does not create a separate version.
    """
    varying = [column for column in _VERSION if len({each.cells[column] for each in lines} - {""}) > 1]
    versions = defaultdict(list)
    for line in lines:
        versions[tuple(line.cells[column] for column in varying)].append(line)
    return list(versions.values())


def _joined(lines: Sequence[Record]) -> Record:
    problems = [f"Row {each.number}: {each.problem}" for each in lines if each.problem]
    by_number: dict[int, Record] = {}
    for line in lines:
        if not (found := _LINE_NUMBER.fullmatch(line.cells["line"] or ("1" if len(lines) == 1 else ""))):
            problems.append(
                f"The line number in row {line.number} is missing or is not a whole number. Correct it."
            )
            continue
        earlier = by_number.setdefault(number := int(found[1]), line)
        if any(earlier.cells[column] != line.cells[column] for column in TEXTS):
            problems.append(
                f"Rows {earlier.number} and {line.number} are both line {number} of this report. "
                "Add a status or date column that tells its versions apart."
            )
    first = 0 if 0 in by_number else 1
    if missing := [each for each in range(first, first + len(by_number)) if each not in by_number]:
        problems.append(f"Line {missing[0]} of this report is missing. Export every line, even an empty one.")
    ordered = [by_number[number] for number in sorted(by_number)] or lines
    cells = dict(ordered[0].cells)
    for column, value in cells.items():
        if column in TEXTS:
            texts = [each.cells[column] for each in ordered]
            # A section that is the same on every line was not split into lines.
            texts = texts[:1] if len(set(texts)) == 1 else texts
            cells[column] = "\n".join("" if report_cells.is_null(each) else each for each in texts).strip()
        elif not value:
            cells[column] = next(filter(None, (each.cells[column] for each in ordered)), "")
    return Record(lines[0].number, cells, problems[0] if problems else "")
