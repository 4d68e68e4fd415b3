"""Extraction of report text from the cells of a RIS export, and detection of truncated text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from classifier.radiology import bodies
from classifier.radiology.bodies import Body
from classifier.radiology.incoming import Unreadable

EXCEL_CELL = 32_767
# The lengths at which database tools commonly truncate text.
_COLUMN_WIDTHS = (255, 256, 1000, 1024, 2000, 2048, 4000, 4096, 8000, 8192, 32_759, 65_535)
_FEWEST_EQUAL_LINES, _NARROWEST_FIELD = 5, 30
# A workbook writes a control character as _x000D_, and an export from HL7 or JSON keeps its own escapes.
_ESCAPED_BREAK = re.compile(r"_x000D_(?:_x000A_|\n)?|_x000[ABC]_|\\\.br\\|\\X0D(?:0A)?\\|\\X0A\\|\\r\\n|\\n")
_ESCAPED_CONTROL = re.compile(r"(_x001B_|\x1b)\[[\d;]*m|_x00[01][0-9A-F]_")
_NULLS = {"null", "(null)", "\\n", "nan", "n/a", "na", "-", "--"}
_FLAGS = {"y", "n", "yes", "no", "none", "nil", "0", "1", "true", "false"}
_HEADINGS = {"findings": "FINDINGS:\n", "impression": "IMPRESSION:\n"}


def is_null(cell: str) -> bool:
    return len(cell) <= len("(null)") and cell.casefold() in _NULLS


def body_of(cell: str) -> Body:
    """Return a cell's content as plain text, converting it from RTF or HTML if necessary."""
    if not cell or is_null(cell):
        return Body()
    if any(mark in cell for mark in ("_x00", "\\", "\x1b")) and not cell.startswith("{\\rtf"):
        cell = _ESCAPED_CONTROL.sub(" ", _ESCAPED_BREAK.sub("\n", cell))
    body = bodies.from_text(cell)
    return Body() if body.unreadable == Unreadable.EMPTY else Body(body.text.strip(), body.unreadable)


def addendum_of(cell: str) -> Body:
    """Return the text of an addendum cell, or an empty body if the cell is only a flag such as "yes"."""
    return Body() if cell.casefold() in _FLAGS else body_of(cell)


def whole_report(cells: Mapping[str, str]) -> Body:
    """Join the report, findings and impression, leaving out a section that the report already contains."""
    report = body_of(cells["report"])
    sections = {name: body_of(cells[name]) for name in _HEADINGS if cells[name]}
    if not sections or report.unreadable:
        return report
    parts, included = [report.text], " ".join(report.text.split())
    for name, section in sections.items():
        if section.unreadable:
            return section
        if " ".join(section.text.split()) not in included:
            has_heading = section.text.casefold().startswith(name)
            parts.append(section.text if has_heading else _HEADINGS[name] + section.text)
    return Body("\n\n".join(filter(None, parts)))


def width_of_column(cells: Iterable[str]) -> int:
    """Return the length at which a column's cells seem to be truncated, or else Excel's limit for a cell."""
    longest, distinct = 0, set[str]()
    for cell in cells:
        if len(cell) > longest:
            longest, distinct = len(cell), set()
        if len(cell) == longest:
            distinct.add(cell)
    return longest if longest in _COLUMN_WIDTHS and len(distinct) > 1 else EXCEL_CELL


def is_cut(cell: str, width: int) -> bool:
    """Return whether a cell seems to have been truncated at this width.

    The cell may be slightly shorter, because carriage returns and padding are removed when it is read.
    """
    if len(cell) < width // 2:
        return False
    lengths = (len(cell), len(cell.replace("_x000D_", "\r"))) if width == EXCEL_CELL else (len(cell),)
    return any(length <= width <= length + cell.count("\n") + 2 for length in lengths)


def fixed_width(reports: Sequence[Sequence[str]]) -> int:
    """Return the fixed width at which these reports were split into lines, even in mid-word, or else 0."""
    lengths = [len(line) for lines in reports for line, following in pairwise(lines) if line and following]
    longest = max(lengths, default=0)
    fullest = {line for lines in reports for line in lines[:-1] if len(line) == longest}
    is_fixed = len(fullest) >= _FEWEST_EQUAL_LINES and 3 * lengths.count(longest) > 2 * len(lengths)
    return longest if is_fixed and longest >= _NARROWEST_FIELD else 0
