"""Split text into sentences, distinguishing wrapped lines from lines that are separate statements."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from classifier.radiology.labelling.words import (
    CLASSES,
    CONJUNCTIONS,
    MODIFIERS,
    PREPOSITIONS,
    VERBS,
    words_of,
)

LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]+")
_STOP = re.compile(
    # A full stop ends a sentence, unless it is a decimal point or one of a row of dots.
    r"[.!](?!\.\.)(?<!\.\.\.)(?!(?<=\.\.)\.)(?:(?!\d)|(?<!\d.))"
    # A question mark ends a sentence before a capital letter, unless an answer such as "No" follows.
    r"|\?(?<=\w.)(?=[ \t]{1,9}[A-Z])(?![ \t]{1,9}(?i:no|none|yes|nil)\b(?! \w))"
)
_BULLET = re.compile(r"[-*>\[\u2610-\u2612\u2022\u00b7\u2013\u25cf]|\(?\d{1,2}[.)](?!\d)")
_LABEL = re.compile(r"[A-Za-z][\w /&,()-]{0,40}:")
_ABBREVIATION = re.compile(r"(?i)\b(?:vs|e\.?g|i\.?e|dr|mrs?|approx|cf|incl|prev|[lr]t)$")
# The number of an item in a list is not a sentence, but a date is.
_CONTENT = re.compile(r"[^\W\d_]|\d[\d/.-]\d")
_NEGATIVE_LEAD_IN = re.compile(r"(?i)\b(?:no|negative|without)\b.{0,40}:$")
_CONTINUING = CLASSES["continuing"] | CONJUNCTIONS | PREPOSITIONS | VERBS | {",", ")", ":"}
_UNFINISHED = CLASSES["unfinished"] | CLASSES["adjectives"] | CONJUNCTIONS | PREPOSITIONS | VERBS
_AFTER_LABEL = frozenset({*":-?=()", "left", "right", "present"})
_OPENING = (
    CLASSES["affirming"] | CLASSES["describing"] | CLASSES["finishing"] | {"there", "lungs", "possible"}
)
# A line that is shorter than this share of the longest one did not wrap for lack of room.
FULL_LINE = 0.6
# The label of a template line is no longer than this.
LONGEST_LABEL = 30
# Only this many characters on each side of a line break are examined.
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
    width: int
    """The length of the line, with the heading before it if there is one."""


class _Layout(NamedTuple):
    width: int
    has_stops: bool
    has_capitals: bool


def _lines(text: str, start: int, end: int) -> list[_Line]:
    lines: list[_Line] = []
    last_end = start
    for found in LINE.finditer(text, start, end):
        if stripped := found[0].strip():
            begins = found.end() - len(found[0].lstrip())
            between = text[last_end:begins]
            follows_blank = max(between.count("\n"), between.count("\r")) > 1
            heading = "" if lines else text[max(begins - EDGE, 0) : begins].rpartition("\n")[2].strip()
            lines.append(_Line(begins, stripped, follows_blank, len(heading) + len(stripped)))
            last_end = begins + len(stripped)
    return lines


def _ends_in_answer(line: str, words: list[str]) -> bool:
    """Return whether a line is complete although its last word usually needs another: "Effusion: no"."""
    if words[-1] == "?" or words[-2:-1] == ["nil"]:
        return True
    label = [word for word in words[:-1] if word not in _AFTER_LABEL]
    has_label = bool(label) and label[-1] in CLASSES["findings"]
    return has_label and words[-1] in CLASSES["answers"] and not _STOP.search(line[-LONGEST_LABEL:])


def _wraps(line: _Line, following: _Line, layout: _Layout) -> bool:
    """Return whether the sentence at the end of a line goes on in the following line."""
    if line.text[-1] in ".!" or _BULLET.match(following.text) or _LABEL.match(following.text):
        return False
    tail, head = words_of(line.text[-EDGE:]), words_of(following.text[:EDGE])
    if not tail or not head:
        return False
    last, first = tail[-1], head[0]
    is_full = layout.has_stops and line.width + len(first) >= FULL_LINE * layout.width
    lacks_capital = following.text[0].islower() and layout.has_capitals
    if (
        (is_full and lacks_capital and ":" not in tail)
        or last == ":"
        or (last in MODIFIERS and tail[-2:-1] in (["a"], ["no"], ["any"]))
    ):
        return True
    if last in _UNFINISHED and not _ends_in_answer(line.text, tail):
        return True
    if following.text[0].isupper() and following.text[1:2].islower():
        return len(head) == 1 and first in ("no", "none", "yes", "absent")
    if first in _CONTINUING:
        return True
    if following.follows_blank and not following.text[0].islower():
        return False
    if last in CLASSES["finishing"] and first in _OPENING:
        return is_full and last == "enlarged" and following.text[len(first) : len(first) + 1] == "."
    return is_full or lacks_capital


def _blocks(text: str, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
    """Yield the span of each run of wrapped lines, and whether a blank line comes before it."""
    lines = _lines(text, start, end)
    if not lines:
        return
    span = text[start:end]
    layout = _Layout(max(line.width for line in lines), "." in span, not span.islower())
    first, is_negated_list = lines[0], False
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if following:
            # The bullets under "No evidence of:" are one list.
            is_negated_list = (
                (is_negated_list or bool(_NEGATIVE_LEAD_IN.search(line.text[-EDGE:])))
                and bool(_BULLET.match(following.text))
                and not following.follows_blank
            )
            if is_negated_list or _wraps(line, following, layout):
                continue
        yield first.start, line.start + len(line.text), first.follows_blank
        first = following or first


def _is_abbreviation(text: str, stop: int) -> bool:
    return bool(_ABBREVIATION.search(text, max(stop - 6, 0), stop)) or (
        text[max(stop - 1, 0) : stop + 3].lower() in ("e.g.", "i.e.")
    )


def _words(sentence: str) -> list[str]:
    """Return the words of a sentence, dropping a leading bullet and treating later bullets as "nor"."""
    if "\n" not in sentence and "\r" not in sentence:
        return words_of(sentence.lstrip("-*> "))
    lines = [line.strip() for line in LINE.findall(sentence)]
    bullets = [_BULLET.match(line) for line in lines]
    items = (f" nor {line[b.end() :]}" if b else line for line, b in zip(lines[1:], bullets[1:], strict=True))
    return words_of(" ".join((lines[0].lstrip("-*> "), *items)))


def sentences_in(text: str, start: int, end: int) -> list[Sentence]:
    """Return the sentences in one span of a text."""
    sentences: list[Sentence] = []
    for sentence in _split(text, start, end):
        if sentences and _is_other_side(sentences[-1].words, sentence.words):
            first = sentences.pop()
            sentence = first._replace(end=sentence.end, words=[*first.words, ",", *sentence.words])
        sentences.append(sentence)
    return sentences


def _is_other_side(first: list[str], second: list[str]) -> bool:
    """Return whether `second` answers for the other side, as in "Effusion: Right: none. Left: small"."""
    if second[0] not in ("left", "right") or second[1:2] != [":"] or ":" not in first[:4] or len(first) > 12:
        return False
    return first[first.index(":") - 1] in CLASSES["findings"]


def _split(text: str, start: int, end: int) -> Iterator[Sentence]:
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
