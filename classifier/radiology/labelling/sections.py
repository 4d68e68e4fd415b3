"""Find a report's headings, and keep the sentences in which the radiologist describes the image."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import dropwhile, takewhile
from typing import Literal, NamedTuple

from classifier.radiology.labelling.cues import CUES, HEADINGS, Cue
from classifier.radiology.labelling.phrases import spellings
from classifier.radiology.labelling.sentences import LINE, Sentence, sentences_in
from classifier.radiology.labelling.words import AFFIRMING, CLASSES, DESCRIBING, VERBS, words_of

Headings = Mapping[tuple[str, ...], Cue]

LONGEST_HEADING = 60
_WORD = re.compile(r"[^\W\d_]+")
_PLURAL_MARK = re.compile(r"(?i)\(s\)")
_STATEMENT_END = re.compile(r"[.!?:;]")
# These are headings without a colon: "History - cough", "History. Cough" and "HISTORY Cough".
_LEADING = re.compile(
    r"[\W\d_]{0,12}(?:([A-Za-z ]{2,40}?)(?: ?[-\u2013\u2014.;] |\t)|([A-Z][A-Z ]{1,40}) (?=[A-Z]?[a-z]|\?))"
)
_ALONE = re.compile(r"[\W\d_]{0,80}+[^\d:]{1,60}+[\W_]*+")
_ADDENDUM = re.compile(r"(?i)(?:^[\W_]{0,40}|[.*] {1,4})(addendum)\b(?! (?:to follow|will|end))")
_UNREAD = (Cue.IGNORED_HEADING, Cue.DETAIL_HEADING)
_DESCRIPTIVE = CLASSES["observing"] | VERBS | {"no"}
_FINDING_WORDS = CLASSES["anatomy"] | CLASSES["findings"]
_STATEMENT_WORDS = _FINDING_WORDS | VERBS
_PARTS = CLASSES["anatomy"] | {"chest", "cxr"}
_CLINICAL = CLASSES["symptoms"] | CLASSES["background"]
# A ruled line can separate an addendum from the original report below it.
RULE: Literal["rule"] = "rule"
_RULED = re.compile(r"[ \t]{0,40}[-=_*]{4}[-=_* \t]*+$")


class Heading(NamedTuple):
    kind: Cue | Literal["rule"] | None
    """The kind is None for the text before the first heading."""
    start: int
    end: int


class Body(NamedTuple):
    """The sentences to read. Each addendum is a list of its own, in the order of the text."""

    original: list[Sentence]
    addenda: list[list[Sentence]]

    @property
    def sentences(self) -> list[Sentence]:
        return [sentence for part in (self.original, *self.addenda) for sentence in part]


def headings_with(additions: Mapping[str, Sequence[str]]) -> Headings:
    """Return the kind of each built-in or added heading, keyed by its words."""
    built_in = {tuple(words): cue for cue in HEADINGS for phrase in CUES[cue] for words in spellings(phrase)}
    return built_in | {key: cue for cue in HEADINGS for key in map(_key, additions.get(cue, ())) if key}


@lru_cache(maxsize=1_000)
def _key(text: str) -> tuple[str, ...]:
    return tuple(filter(str.isalpha, words_of(_PLURAL_MARK.sub("", text))))


def _before_colon(line: str, start: int, colon: int, known: Headings) -> Heading | None:
    """Return the heading that ends at this colon, or None.

    The heading may start in mid-line, because some reports run their sections together.
    """
    start = max(start, colon - LONGEST_HEADING)
    for end in _STATEMENT_END.finditer(line, start, colon):
        start = end.end()
    if kind := known.get(_key(line[start:colon])):
        return Heading(kind, start, colon + 1)
    words = list(_WORD.finditer(line, start, colon))
    for place, word in list(enumerate(words))[1:][-5:]:
        if words[place - 1][0].lower() in ("of", "the", "this", "for"):
            continue
        kind = known.get(_key(line[word.start() : colon]))
        if kind and (word[0][0].isupper() or (place == 1 and kind is Cue.IGNORED_HEADING)):
            return Heading(kind, word.start(), colon + 1)
    return None


def _ends_sentence(words: str) -> bool:
    """Return whether the start of a line may be the end of a wrapped sentence, such as "findings."."""
    return words.lstrip()[0].islower() or words.rstrip()[-1] == "."


def _in_line(line: str, known: Headings, may_wrap: bool) -> Iterator[Heading]:
    done = 0
    if _ALONE.fullmatch(line) and (kind := known.get(_key(line))):
        if not (may_wrap and _ends_sentence(line)):
            yield Heading(kind, 0, len(line))
        return
    if leading := _LEADING.match(line):
        kind = known.get(_key(leading[1] or leading[2]))
        if kind and kind is not Cue.SUMMARY_HEADING and not (may_wrap and _ends_sentence(leading[0])):
            done = leading.end()
            yield Heading(kind, 0, done)
    colon = line.find(":", done)
    while colon >= 0:
        if heading := _before_colon(line, done, colon, known):
            yield heading
        done = colon + 1
        colon = line.find(":", done)


def _headings(text: str, known: Headings) -> list[Heading]:
    found, may_wrap = [Heading(None, 0, 0)], False
    has_addendum = "addendum" in text.lower()
    for line in LINE.finditer(text):
        in_line = list(_in_line(line[0], known, may_wrap))
        if has_addendum:
            # A date or a name often follows this heading, as in "Addendum by Dr Lee, 3 May".
            in_line += (Heading(Cue.ADDENDUM_HEADING, *word.span(1)) for word in _ADDENDUM.finditer(line[0]))
            in_line.sort(key=lambda heading: (heading.start, -heading.end))
            if found[-1].kind is Cue.ADDENDUM_HEADING and _RULED.match(line[0]):
                in_line = [Heading(RULE, 0, len(line[0]))]
        done = 0
        for kind, start, end in in_line:
            if kind is Cue.SUMMARY_HEADING and not _PARTS.isdisjoint(_key(line[0][start:end])):
                # A template's label is part of its statement, as in "Heart: enlarged".
                if found[-1].kind not in _UNREAD:
                    continue
                end = start
            if start >= done:
                found.append(Heading(kind, line.start() + start, line.start() + end))
                done = end
        may_wrap = line[0].rstrip()[-1:].isalpha() and done < len(line[0])
    return found


def _is_observation(sentence: Sentence) -> bool:
    return not (_FINDING_WORDS.isdisjoint(sentence.words) or _DESCRIPTIVE.isdisjoint(sentence.words))


def _is_description(sentence: Sentence) -> bool:
    """Return whether the first sentence under an ignored heading clearly describes the current image."""
    is_about_another = not CLASSES["background"].isdisjoint(sentence.words) or "ct" in sentence.words
    return (
        _is_observation(sentence)
        and not is_about_another
        and not CLASSES["reporting"].isdisjoint(sentence.words)
    )


def _is_referral(sentence: Sentence, clinical: frozenset[str]) -> bool:
    """Return whether a sentence reads like the referrer's request, as "Cough, ?pneumonia" does."""
    words = sentence.words
    if not CLASSES["reporting"].isdisjoint(words):
        return False
    before_finding = list(takewhile(lambda word: word not in CLASSES["findings"], words))
    if not clinical.isdisjoint(before_finding):
        return True
    # A question that gives a side, a place or a size is the radiologist's, and not the referrer's.
    is_question = "?" in before_finding or "query" in before_finding or (words[-1] == "?" and len(words) < 4)
    return is_question and AFFIRMING.isdisjoint(words) and DESCRIBING.isdisjoint(words)


def _without_referral(sentences: list[Sentence]) -> list[Sentence]:
    """Drop the opening sentences that read like a referrer's request. The last sentence is always kept."""
    return list(dropwhile(lambda s: _is_referral(s, CLASSES["symptoms"]), sentences[:-1])) + sentences[-1:]


def _next_paragraphs(sentences: list[Sentence]) -> list[Sentence]:
    return next((sentences[at:] for at, s in enumerate(sentences) if at and s.starts_paragraph), [])


def _after_history(sentences: list[Sentence], is_block: bool, ends_text: bool) -> list[Sentence]:
    """Return the sentences after a clinical history whose end is not marked by a heading.

    If `is_block` is set, the history's heading is on its own line, and the history runs to the next blank
    line.
    """
    if is_block and any(map(_is_observation, later := _next_paragraphs(sentences))):
        return later
    if is_block and _is_description(sentences[0]) and sentences[0].words[0] != "is":
        return sentences
    last_line = max((at for at, sentence in enumerate(sentences) if sentence.starts_line), default=0)
    for at, sentence in enumerate(sentences[1:], 1):
        words = sentence.words
        # A diagnosis with no description on the history's line is history, if the report continues elsewhere.
        is_bare = AFFIRMING.isdisjoint(words) and DESCRIBING.isdisjoint(words) and "no" not in words
        goes_on = at < last_line or (is_bare and not ends_text)
        if goes_on and not sentence.starts_line and CLASSES["reporting"].isdisjoint(words):
            continue
        if sentence.starts_paragraph or not _is_referral(sentence, _CLINICAL):
            return sentences[at:]
    return []


def _followed_by_findings(headings: list[Heading]) -> list[bool]:
    """Return for each heading whether a findings heading follows it, with only ignored sections between."""
    answers, follows = [], False
    for heading in reversed(headings):
        answers.append(follows)
        follows = heading.kind is Cue.FINDINGS_HEADING or (follows and heading.kind in _UNREAD)
    return answers[::-1]


def body_of(text: str, known: Headings) -> Body:
    """Return the sentences of a report, without its history, technique, comparison and recommendation."""
    headings = _headings(text, known)
    ends = [*(heading.start for heading in headings[1:]), len(text)]
    body = Body([], [])
    part, has_described = body.original, False
    for (kind, _, start), end, is_closed in zip(headings, ends, _followed_by_findings(headings), strict=True):
        sentences = [] if kind in _UNREAD and is_closed else sentences_in(text, start, end)
        if kind is None:
            sentences = _without_referral(sentences)
            if is_closed:
                sentences = [sentence for sentence in sentences if not _is_referral(sentence, _CLINICAL)]
        elif kind is Cue.DETAIL_HEADING:
            is_empty = bool(sentences) and _is_description(sentences[0])
            sentences = _without_referral(sentences[0 if is_empty else 1 :])
        elif kind is Cue.IGNORED_HEADING and has_described and part is body.original:
            sentences = _next_paragraphs(sentences)
        elif kind is Cue.IGNORED_HEADING and sentences:
            is_block = any(mark in text[start : sentences[0].start] for mark in "\r\n")
            sentences = _after_history(sentences, is_block, ends_text=end == len(text))
        starts_report = kind in (Cue.FINDINGS_HEADING, RULE) or (
            kind in _UNREAD and (is_closed or bool(sentences))
        )
        if kind is Cue.ADDENDUM_HEADING:
            body.addenda.append(part := [])
        elif kind is Cue.ORIGINAL_HEADING or (starts_report and not has_described and _has_spoken(part)):
            part = body.original
        part += sentences
        has_described = has_described or (part is body.original and any(map(_is_observation, sentences)))
    return body


def _has_spoken(addendum: list[Sentence]) -> bool:
    """Return whether an addendum contains a statement, and not only its date and author."""
    return any(not _STATEMENT_WORDS.isdisjoint(sentence.words) for sentence in addendum[-20:])
