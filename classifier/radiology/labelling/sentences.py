"""Split text into sentences, and tell a line that wraps from a line that is a statement of its own."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from classifier.radiology.labelling.words import CLASSES, CONJUNCTIONS, PREPOSITIONS, VERBS, words_of

LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]+")
_STOP = re.compile(
    r"[.!](?:(?!\d)|(?<!\d.))|(?<=\w)\?(?=[ \t]{1,9}[A-Z])(?![ \t]{1,9}(?i:no|none|yes|nil)\b(?! \w))"
)
_BULLET = re.compile(r"[-*>\u2022\u00b7\u2013\u25cf]|\(?\d{1,2}[.)](?!\d)")
_LABEL = re.compile(r"[A-Za-z][\w /&,()-]{0,40}:")
_LAST_WORD = re.compile(r"[A-Za-z.]*$")
_CONTENT = re.compile(r"[^\W\d_]")
_NEGATIVE_LEAD_IN = re.compile(r"(?i)\b(?:no|negative|without)\b.{0,40}:$")
_CONTINUING = CLASSES["continuing"] | CONJUNCTIONS | PREPOSITIONS | VERBS | {",", ")", ":"}
_UNFINISHED = CLASSES["unfinished"] | CLASSES["adjectives"] | CONJUNCTIONS | PREPOSITIONS | VERBS
_OPENING = (
    CLASSES["affirming"] | CLASSES["describing"] | CLASSES["finishing"] | {"there", "lungs", "possible"}
)
# A line that is shorter than this share of the longest one did not wrap for lack of room.
FULL_LINE = 0.6
# Text is never wrapped to fewer characters than this.
SHORT_LINE = 30
# Only this many characters on each side of a line end are looked at.
EDGE = 60


class Sentence(NamedTuple):
    start: int
    end: int
    words: list[str]
    starts_line: bool
    starts_paragraph: bool


class _Line(NamedTuple):
    start: int
    text: str
    follows_blank: bool


def _lines(text: str, start: int, end: int) -> list[_Line]:
    lines, last_end = [], start
    for found in LINE.finditer(text, start, end):
        if stripped := found[0].strip():
            begins = found.end() - len(found[0].lstrip())
            between = text[last_end:begins]
            lines.append(_Line(begins, stripped, max(between.count("\n"), between.count("\r")) > 1))
            last_end = begins + len(stripped)
    return lines


def _ends_in_answer(words: list[str]) -> bool:
    """Return whether a line is complete although its last word usually needs another, as in "Effusion: no"."""
    before = words[-2] if len(words) > 1 else ""
    is_bare_answer = before in CLASSES["findings"] and len(words) < 4 and words[-1] == "no"
    return words[-1] == "?" or before in (":", "-", "?", "=", "nil") or is_bare_answer


def _wraps(line: _Line, following: _Line, width: int, has_stops: bool) -> bool:
    """Return whether the sentence at the end of a line goes on in the following line."""
    if line.text[-1] in ".!" or _BULLET.match(following.text) or _LABEL.match(following.text):
        return False
    tail, head = words_of(line.text[-EDGE:]), words_of(following.text[:EDGE])
    if not tail or not head:
        return False
    last, first = tail[-1], head[0]
    if last == ":":
        return True
    is_capitalised = following.text[0].isupper() and following.text[1:2].islower()
    if last in _UNFINISHED and not (
        _ends_in_answer(tail) and (is_capitalised or len(line.text) < SHORT_LINE)
    ):
        return True
    if is_capitalised:
        return len(head) == 1 and first in ("no", "none", "yes", "absent")
    if first in _CONTINUING:
        return True
    if following.follows_blank and not following.text[0].islower():
        return False
    is_full = len(line.text) + len(first) >= FULL_LINE * width
    if last in CLASSES["finishing"] and first in _OPENING:
        return False
    if following.text[0].islower() and not line.text.islower():
        return True
    return is_full and has_stops


def _blocks(text: str, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
    """Yield the span of each run of wrapped lines, and whether a blank line comes before it."""
    lines = _lines(text, start, end)
    if not lines:
        return
    width, has_stops = max(len(line.text) for line in lines), text.find(".", start, end) >= 0
    first, is_negated_list = lines[0], False
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if following:
            # The bullets under "No evidence of:" are one list.
            is_negated_list = (
                (is_negated_list or bool(_NEGATIVE_LEAD_IN.search(line.text[-EDGE:])))
                and bool(_BULLET.match(following.text))
                and not following.follows_blank
            )
            if is_negated_list or _wraps(line, following, width, has_stops):
                continue
        yield first.start, line.start + len(line.text), first.follows_blank
        first = following or first


def _is_abbreviation(text: str, stop: int) -> bool:
    if not text[stop - 3 : stop].isalpha() or text[stop - 1] in "sxlv":
        word = _LAST_WORD.search(text[max(stop - 8, 0) : stop])
        if word and word[0].replace(".", "").lower() in CLASSES["abbreviations"]:
            return True
    return text[stop - 1 : stop + 3].lower() in ("e.g.", "i.e.")


def _words(sentence: str) -> list[str]:
    """Return the words of a sentence without its bullets. Those inside it separate the items of a list."""
    if "\n" not in sentence and "\r" not in sentence:
        return words_of(sentence.lstrip("-*> "))
    lines = [line.strip() for line in LINE.findall(sentence)]
    bullets = [_BULLET.match(line) for line in lines]
    items = (f" nor {line[b.end() :]}" if b else line for line, b in zip(lines[1:], bullets[1:], strict=True))
    return words_of(" ".join((lines[0].lstrip("-*> "), *items)))


def sentences_in(text: str, start: int, end: int) -> Iterator[Sentence]:
    """Yield the sentences in one span of a text."""
    for block_start, block_end, follows_blank in _blocks(text, start, end):
        stops = [
            stop.end()
            for stop in _STOP.finditer(text, block_start, block_end)
            if not _is_abbreviation(text, stop.start())
        ]
        begins, is_first = block_start, True
        for stop in (*stops, block_end):
            sentence = text[begins:stop].lstrip()
            if _CONTENT.search(sentence) and (words := _words(sentence)):
                yield Sentence(stop - len(sentence), stop, words, is_first, is_first and follows_blank)
                is_first = False
            begins = stop
