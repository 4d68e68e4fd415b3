"""Parsing of score cells, which hold numbers, percentages, error codes, or yes, suspected and no."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from classifier.labels import ABSENT
from classifier.sheets.label_words import UnclearWord, parse_presence
from classifier.sheets.score_models import on_scale, to_share
from classifier.sheets.tables import squeeze

SUSPECTED, FAILED = "suspected", "failed"
ERROR_CODES = (-1, -2, -3)
"""CAD4TB writes one of these in place of a score when it cannot process an image."""

_NUMBER = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NO_SCORE = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none")
_FAILURES = ("error", "failed", "failure")
# Matches a word such as "Total" or "Mean", unless the text ends in a file extension.
_TOTAL = re.compile(
    r"(?!.*\.[a-z]{3,5}$)(?:.*\s)?"
    r"(?:(?:sub-?)?totals?|sum|mean|average|avg|median|min|minimum|max|maximum|count|overall|sd)"
    r"(?:[\s:(].*|\.)?",
    re.IGNORECASE,
)
LONGEST_NAME = 100
_SUSPICIONS = ("suspected", "suspect", "suspicious", "doubt", "doubtful", "possible", "equivocal")


class Number(NamedTuple):
    value: float
    is_percentage: bool

    @property
    def is_error_code(self) -> bool:
        return not self.is_percentage and self.value in ERROR_CODES


@dataclass(frozen=True)
class Result:
    """A model's result for one finding on one image."""

    value: float | None = None
    """The score, from 0 to 1."""
    answer: str = ""
    """PRESENT, SUSPECTED, ABSENT or FAILED, if the model gave no score."""
    detail: str = ""
    """Text for display: the score on its original scale if that is not 0 to 1, or the reason for a failure.
    """

    def is_positive(self, threshold: float | None) -> bool | None:
        """Return whether the result counts as positive. A suspected finding does.

        Return None if the model failed, or if there is a score but no threshold.
        """
        if self.value is not None:
            return None if threshold is None else self.value >= threshold
        return None if self.answer == FAILED else self.answer != ABSENT

    def __str__(self) -> str:
        if self.value is None:
            return self.detail or self.answer.capitalize()
        return self.detail or f"{self.value:.10g}"


def number_in(text: str) -> Number | None:
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    found = _NUMBER.fullmatch(plain)
    return Number(float(found[1].replace(",", ".")) + 0.0, bool(found[2])) if found else None


def answer_in(text: str) -> str:
    """Return PRESENT, SUSPECTED or ABSENT if the text is a word for one of them, and otherwise ""."""
    if squeeze(text) in _SUSPICIONS:
        return SUSPECTED
    with suppress(UnclearWord):
        return "" if number_in(text) else parse_presence(text)
    return ""


def is_empty(text: str) -> bool:
    return text.lower() in _NO_SCORE


def has_total(texts: Sequence[str]) -> bool:
    """Return whether any of these cells is a label such as "Total" or "Mean (n=20)"."""
    return any(_TOTAL.fullmatch(text) for text in texts if len(text) <= LONGEST_NAME)


class ScoreCells:
    """A parser for the cells of one finding or class, which infers their format from the whole column."""

    def __init__(self, heading: str, texts: Sequence[str], out_of: float, *, may_be_words: bool) -> None:
        self.heading, self.out_of = heading, out_of
        numbers = list(filter(None, map(number_in, texts)))
        self.has_error_codes = any(each.is_error_code for each in numbers)
        self.numbers = [each for each in numbers if not each.is_error_code]
        self.plain = [each.value for each in self.numbers if not each.is_percentage]
        self.are_words = may_be_words and not self.numbers and any(map(answer_in, set(texts)))
        has_percentages = len(self.plain) < len(self.numbers)
        has_large = max(self.plain, default=0) > 1
        # In a mixed column, 0.5 without a % sign could mean either 50% or 0.5%.
        self.is_mixed = has_percentages if out_of > 1 else has_large and (has_percentages or "%" in heading)

    def read(self, text: str) -> Result | None:
        """Parse a cell, or return None if it has no result.

        Raise `UnclearWord` if it is invalid or ambiguous.
        """
        if text.lower() in _FAILURES:
            return Result(answer=FAILED, detail=f"The sheet says “{text}”")
        if self.are_words:
            # In a yes/no column, a dash or "none" could mean "no" or "no result", so `parse_presence` rejects
            # them.
            answer = text and (answer_in(text) or parse_presence(text))
            return Result(answer=answer) if answer else None
        if is_empty(text):
            return None
        number = number_in(text)
        if number and number.is_error_code:
            return Result(answer=FAILED, detail=f"Error code {number.value:g}")
        if not number or number.value < 0:
            raise UnclearWord(f"'{text[:40]}' is not a score from 0 to {self.out_of:g}.")
        share = self._share(number, text[:40])
        detail = f"{on_scale(share, self.out_of):.10g} of {self.out_of:.10g}"
        return Result(share, detail="" if self.out_of == 1 else detail)

    def _share(self, number: Number, text: str) -> float:
        value = number.value
        if number.is_percentage:
            if value > 100:
                raise UnclearWord(f"{text} is above 100%. Check the cell's value and its format.")
            return to_share(value, 100)
        if 0 < value <= 1 and self.is_mixed:
            raise UnclearWord(
                f"{text} has no % sign in a column of percentages, so it could mean {value * 100:g}% "
                f"or {value:g}%. Write it as a percentage."
            )
        if value > self.out_of:
            raise UnclearWord(f"{text} is above {self.out_of:g}. Say what the scores are out of.")
        if 1000 * value <= self.out_of and _THOUSANDS.fullmatch(text):
            raise UnclearWord(
                f"{text} could mean {1000 * value:g} or {value:g}. Remove the separator of thousands, "
                "or add a fourth decimal place."
            )
        return to_share(value, self.out_of)
