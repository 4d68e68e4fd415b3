"""Command-line options for reading a sheet, which offer the same choices as the import preview page."""

from argparse import ArgumentParser, ArgumentTypeError
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

from classifier.sheets.dates import DAY_FIRST, MONTH_FIRST
from classifier.sheets.label_sheets import DEFAULT_DAYS, MEANINGS, NOTHING, Choices

ALL_MEANINGS = [*(meaning for meanings in MEANINGS.values() for meaning in meanings), NOTHING]


def _column(text: str) -> tuple[str, str]:
    column, equals, heading = text.partition("=")
    if not equals:
        raise ArgumentTypeError('write it as COLUMN=HEADER, for example accession="Order no."')
    return column, heading


def word_with(meanings: Collection[str]) -> Callable[[str], tuple[str, str]]:
    """Return an argparse type that parses WORD=MEANING and accepts only these meanings."""

    def parse(text: str) -> tuple[str, str]:
        word, _, meaning = text.rpartition("=")
        if not word or meaning not in meanings:
            raise ArgumentTypeError(f"write it as WORD=MEANING, with one of {', '.join(meanings)}")
        return word, meaning

    return parse


def add_column_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="COLUMN=HEADER",
        help="read COLUMN (a column name or a finding's code) from the sheet's column HEADER; "
        "leave HEADER empty to ignore that column",
    )


def add_date_order_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--date-order",
        choices=[DAY_FIRST, MONTH_FIRST],
        default="",
        help="how to read a date such as 03/04/2025",
    )


def add_preview_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--preview",
        "--dry-run",
        action="store_true",
        help="show what each row would do, without saving anything",
    )


def add_sheet_options(parser: ArgumentParser, with_dates: bool = False) -> None:
    add_column_option(parser)
    parser.add_argument(
        "--word",
        type=word_with(ALL_MEANINGS),
        action="append",
        default=[],
        metavar="WORD=MEANING",
        help="what a word in the sheet means; if the word starts with a dash, write --word=-1=absent",
    )
    if with_dates:
        parser.add_argument(
            "--days",
            type=int,
            default=DEFAULT_DAYS,
            help="the maximum number of days between a dated test and the image that it is matched to",
        )
        add_date_order_option(parser)


def choices_of(options: dict[str, Any]) -> Choices:
    words: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for word, meaning in options["word"]:
        for column, meanings in MEANINGS.items():
            if meaning in (*meanings, NOTHING):
                words[column][word] = meaning
    dating = {name: options[name] for name in ("days", "date_order") if name in options}
    return Choices(dict(options["column"]), words, **dating)
