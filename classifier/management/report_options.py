"""The options and the input that the commands for sheets of radiology reports share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from django.core.management import CommandError

from classifier.sheets.label_sheets import Choices
from classifier.sheets.limits import MAX_REPORT_BYTES
from classifier.sheets.report_sheets import STATUS_MEANINGS, ReportSheet
from classifier.sheets.tables import BadTable


def _column(text: str) -> tuple[str, str]:
    column, equals, heading = text.partition("=")
    if not equals:
        raise ArgumentTypeError('write it as report="Report text"')
    return column, heading


def status_word(text: str) -> tuple[str, str]:
    word, _, meaning = text.rpartition("=")
    if not word or meaning not in STATUS_MEANINGS:
        raise ArgumentTypeError(f"write it as WORD=MEANING, with one of {', '.join(STATUS_MEANINGS)}")
    return word, meaning


def add_sheet(parser: ArgumentParser) -> None:
    parser.add_argument("sheet", type=Path, metavar="SHEET", help="a CSV or XLSX file")
    parser.add_argument(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="COLUMN=HEADER",
        help="the heading to use for a column, or nothing after the = to leave it out",
    )


def read_sheet(path: Path, choices: Choices, *, for_import: bool) -> ReportSheet:
    try:
        with path.open("rb") as file:
            return ReportSheet.read(file.read(MAX_REPORT_BYTES + 1), choices, for_import=for_import)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from error
    except BadTable as error:
        raise CommandError(str(error)) from error
