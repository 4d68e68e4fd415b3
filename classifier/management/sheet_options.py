"""The options with which every command that reads a sheet makes the preview page's choices."""

from argparse import ArgumentParser, ArgumentTypeError
from collections import defaultdict
from typing import Any

from classifier.sheets.dates import DAY_FIRST, MONTH_FIRST
from classifier.sheets.label_sheets import DEFAULT_DAYS, MEANINGS, NOTHING, Choices

ALL_MEANINGS = [*(meaning for meanings in MEANINGS.values() for meaning in meanings), NOTHING]


def _column(text: str) -> tuple[str, str]:
    column, equals, header = text.partition("=")
    if not equals:
        raise ArgumentTypeError('write it as pcr="PCR (swab)"')
    return column, header


def _word(text: str) -> tuple[str, str]:
    word, _, meaning = text.rpartition("=")
    if not word or meaning not in ALL_MEANINGS:
        raise ArgumentTypeError(f"write it as WORD=MEANING, with one of {', '.join(ALL_MEANINGS)}")
    return word, meaning


def add_sheet_options(parser: ArgumentParser, with_dates: bool = False) -> None:
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument(
        "--column",
        type=_column,
        metavar="COLUMN=HEADER",
        help="the heading to use for a column, or for a finding's code",
        **repeatable,
    )
    parser.add_argument(
        "--word",
        type=_word,
        metavar="WORD=MEANING",
        help="what a word means; for one that starts with a dash, write --word=-1=absent",
        **repeatable,
    )
    if with_dates:
        parser.add_argument(
            "--days", type=int, default=DEFAULT_DAYS, help="the most days between a dated test and an image"
        )
        parser.add_argument("--date-order", choices=[DAY_FIRST, MONTH_FIRST], default="")


def choices_of(options: dict[str, Any]) -> Choices:
    words: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for word, meaning in options["word"]:
        for column, meanings in MEANINGS.items():
            if meaning in (*meanings, NOTHING):
                words[column][word] = meaning
    dating = {name: options[name] for name in ("days", "date_order") if name in options}
    return Choices(dict(options["column"]), words, **dating)
