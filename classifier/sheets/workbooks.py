"""Reading of an XLSX workbook's cells as the text that a spreadsheet program would show."""

import io
import re
import warnings
import zipfile
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import openpyxl

from classifier.sheets.limits import MAX_WORKBOOK_CELLS, BadTable

# Spreadsheets keep 15 digits of a number and turn the rest to zeros.
_FIRST_INEXACT_NUMBER = 10**15
_UNCALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')
_TOO_MANY_CELLS = (
    f"The workbook has more than the limit of {MAX_WORKBOOK_CELLS:,} cells. Save it as CSV, or split it."
)


def visible_sheets(data: bytes, most_bytes: int, percentages: bool = False) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, keyed by the sheet's title. Row n is at index n - 1.

    With `percentages`, a cell that is formatted as a percentage is read as 87.5%, and not as 0.875.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            # A workbook written by a script may have formulas with no stored results. Read the formulas in
            # that case, because the cells would otherwise be blank.
            results = not _UNCALCULATED.search(_checked_markup(data, most_bytes))
            return _read(data, results=results, percentages=percentages)
    except BadTable:
        raise
    except Exception:
        raise BadTable("The workbook is damaged. Open it and save it again, or save it as CSV.") from None


def _checked_markup(data: bytes, most_bytes: int) -> bytes:
    """Return the workbook's decompressed contents, enforcing the size limits that openpyxl lacks."""
    package = zipfile.ZipFile(io.BytesIO(data))
    if not any(re.fullmatch(r"xl/workbook\d*\.xml", name) for name in package.namelist()):
        raise BadTable("This is not an .xlsx workbook. Save it as .xlsx or CSV.")
    parts = package.infolist()
    if sum(part.file_size for part in parts) > most_bytes:
        raise BadTable(
            f"When uncompressed, the workbook is larger than the limit of {most_bytes // 10**6} MB. Save it "
            "as CSV, or split it."
        )
    markup = bytearray()
    for part in parts:
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        # Read no more than the declared size. A part that is larger than it declares fails its checksum here.
        with package.open(part) as stream:
            markup += stream.read(part.file_size + 1)
    if b"<!ENTITY" in markup:
        raise zipfile.BadZipFile
    if markup.count(b"<c ") > MAX_WORKBOOK_CELLS:
        raise BadTable(_TOO_MANY_CELLS)
    return bytes(markup)


def _read(data: bytes, *, results: bool, percentages: bool) -> dict[str, list[list[str]]]:
    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
    sheets: dict[str, list[list[str]]] = {}
    cells_read = 0
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # Exporters often state a wrong size, and rows past it would be lost.
        rows = sheets[sheet.title] = []
        for cells in sheet.iter_rows():
            cells_read += len(cells) or 1  # This counts the empty cells that openpyxl adds to fill gaps.
            if cells_read > MAX_WORKBOOK_CELLS:
                raise BadTable(_TOO_MANY_CELLS)
            rows.append([_shown(cell, percentages) for cell in cells])
        while rows and not any(rows[-1]):
            rows.pop()
    return sheets


def _shown(cell: Any, percentages: bool) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if abs(value) >= _FIRST_INEXACT_NUMBER:
        return f"{value:.14E}"
    if percentages and (percentage := _percentage(value, cell.number_format)):
        return percentage
    return _whole_number(int(value), cell.number_format) if value == int(value) else str(value)


def _percentage(number: float, number_format: str) -> str:
    """Return the number as an unrounded percentage, or "" if its format does not show one."""
    pieces = re.findall(r'"[^"]*"|\[[^]]*]|[\\_*].|.', number_format)
    if "%" in pieces:
        return f"{Decimal(str(number)).scaleb(2):f}%"
    # A quoted or escaped % sign is only displayed: the spreadsheet does not multiply the number by 100.
    return f"{number}%" if any(piece.strip('"\\ ') == "%" for piece in pieces) else ""


def _whole_number(number: int, number_format: str) -> str:
    """Return a whole number as text, applying identifier formats such as 000000, 000-0000 or "A"0000.

    Other number formats are only decoration, and are ignored.
    """
    section = number_format.split(";")[0]
    pieces = re.findall(r'"[^"]*"|\\.|.', section)
    if number < 0 or "0" not in pieces or any(len(piece) == 1 and piece not in "0-/ " for piece in pieces):
        return str(number)
    digits = str(number).zfill(pieces.count("0"))
    first_width = len(digits) - pieces.count("0") + 1
    fill = iter([digits[:first_width], *digits[first_width:]])
    return "".join(
        next(fill) if piece == "0" else piece.removeprefix("\\").strip('"') for piece in pieces
    ).strip()
