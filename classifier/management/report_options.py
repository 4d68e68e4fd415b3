"""Options and file reading that are shared by the commands that read a sheet of radiology reports."""

from argparse import ArgumentParser
from pathlib import Path

from django.core.management import CommandError

from classifier.management.sheet_options import add_column_option, word_with
from classifier.sheets.label_sheets import Choices
from classifier.sheets.limits import MAX_REPORT_BYTES
from classifier.sheets.report_sheets import STATUS_MEANINGS, ReportSheet
from classifier.sheets.tables import BadTable

status_word = word_with(STATUS_MEANINGS)


def add_sheet(parser: ArgumentParser) -> None:
    parser.add_argument("sheet", type=Path, metavar="SHEET", help="a CSV or XLSX file")
    add_column_option(parser)


def read_sheet(path: Path, choices: Choices, *, for_import: bool) -> ReportSheet:
    try:
        with path.open("rb") as file:
            return ReportSheet.read(file.read(MAX_REPORT_BYTES + 1), choices, for_import=for_import)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from error
    except BadTable as error:
        raise CommandError(str(error)) from error
