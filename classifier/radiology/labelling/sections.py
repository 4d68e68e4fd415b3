"""Find a report's headings, and keep the sentences in which the radiologist describes the image."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from classifier.radiology.labelling.cues import Cue
from classifier.radiology.labelling.sentences import LINE, Sentence, sentences_in
from classifier.radiology.labelling.words import CLASSES, VERBS, words_of

Headings = Mapping[tuple[str, ...], Cue]

LONGEST_HEADING = 60
_WORD = re.compile(r"[^\W\d_]+")
_PLURAL_MARK = re.compile(r"(?i)\(s\)")
_STATEMENT_END = re.compile(r"[.!?:;]")
# These are headings without a colon: "History - cough", "History. Cough" and "HISTORY Cough".
_LEADING = re.compile(
    r"[\W\d_]{0,12}(?:([A-Za-z ]{2,40}?)(?: ?[-\u2013\u2014.;] |\t)|([A-Z][A-Z ]{1,40}) (?=[A-Z]?[a-z]|\?))"
)
_ADDENDUM = re.compile(r"(?i)(?:^[\W_]{0,40}|[.*] {1,4})(addendum)\b(?! (?:to follow|will|end))")
_UNREAD = (Cue.IGNORED_HEADING, Cue.DETAIL_HEADING)
_DESCRIPTIVE = CLASSES["observing"] | VERBS | {"no"}
_FINDING_WORDS = CLASSES["anatomy"] | {"effusion", "pneumothorax", "consolidation", "opacity"}


class Heading(NamedTuple):
    kind: Cue | None
    """The kind is None for the text before the first heading."""
    start: int
    end: int


class Body(NamedTuple):
    """The sentences to read. Each addendum is a list of its own, in the order of the text."""

    original: list[Sentence]
    addenda: list[list[Sentence]]


def _key(text: str) -> tuple[str, ...]:
    return tuple(filter(str.isalpha, words_of(_PLURAL_MARK.sub("", text))))


def _before_colon(line: str, start: int, colon: int, known: Headings) -> Heading | None:
    """Return the heading that ends at this colon. Sections can run together, so it may start anywhere."""
    start = max(start, colon - LONGEST_HEADING)
    for end in _STATEMENT_END.finditer(line, start, colon):
        start = end.end()
    if kind := known.get(_key(line[start:colon])):
        return Heading(kind, start, colon + 1)
    words = list(_WORD.finditer(line, start, colon))
    for place, word in list(enumerate(words))[-5:]:
        kind = known.get(_key(line[word.start() : colon]))
        if kind and (word[0][0].isupper() or (place <= 2 and kind is Cue.IGNORED_HEADING)):
            return Heading(kind, word.start(), colon + 1)
    return None


def _in_line(line: str, known: Headings, may_wrap: bool) -> Iterator[Heading]:
    done = 0
    if len(line) <= 2 * LONGEST_HEADING and (kind := known.get(_key(line))):
        # The last word of a wrapped sentence, such as "findings.", is not a heading.
        if not (may_wrap and (line.lstrip()[0].islower() or line.rstrip()[-1] == ".")):
            yield Heading(kind, 0, len(line))
        return
    if leading := _LEADING.match(line):
        kind = known.get(_key(leading[1] or leading[2]))
        if kind and kind is not Cue.SUMMARY_HEADING and not (may_wrap and line.lstrip()[0].islower()):
            done = leading.end()
            yield Heading(kind, 0, done)
    colon = line.find(":", done)
    while colon >= 0:
        if heading := _before_colon(line, done, colon, known):
            yield heading
        done = colon + 1
        colon = line.find(":", done)


def _headings(text: str, known: Headings) -> list[Heading]:
    found, may_wrap = [], False
    has_addendum = "addendum" in text.lower()
    for line in LINE.finditer(text):
        in_line = list(_in_line(line[0], known, may_wrap))
        if has_addendum:
            # A date or a name often follows this heading, as in "Addendum by Dr Lee, 3 May".
            in_line += (Heading(Cue.ADDENDUM_HEADING, *word.span(1)) for word in _ADDENDUM.finditer(line[0]))
            in_line.sort(key=lambda heading: (heading.start, -heading.end))
        done = 0
        for kind, start, end in in_line:
            if start >= done:
                found.append(Heading(kind, line.start() + start, line.start() + end))
                done = end
        may_wrap = line[0].rstrip()[-1:].isalpha() and done < len(line[0])
    return found


def _is_observation(sentence: Sentence) -> bool:
    return not (_FINDING_WORDS.isdisjoint(sentence.words) or _DESCRIPTIVE.isdisjoint(sentence.words))


def _is_clinical(sentence: Sentence) -> bool:
    words = sentence.words
    is_question = words[0] == "?" or words[-1] == "?" or words[0] == "query"
    # A question mark after a description, as in "basal opacity, ?infection", is the radiologist's hedge.
    is_described = not CLASSES["affirming"].isdisjoint(words) or "opacity" in words or "shadowing" in words
    clinical = CLASSES["clinical"].intersection(words)
    return bool(clinical - {"?", "query", "suspected", "known"}) or (
        bool(clinical) and (not is_described or (is_question and len(words) < 3) or words[0] == "known")
    )


def _after_history(sentences: list[Sentence], has_heading: bool) -> list[Sentence]:
    """Return the sentences that follow a history whose end no heading marks."""
    last_line = max((at for at, sentence in enumerate(sentences) if sentence.starts_line), default=0)
    paragraph = next((at for at, sentence in enumerate(sentences) if at and sentence.starts_paragraph), 0)
    if has_heading and paragraph and any(map(_is_observation, sentences[paragraph:])):
        return sentences[paragraph:]
    for at, sentence in enumerate(sentences):
        if has_heading and (at == 0 or (at < last_line and not any(s.starts_line for s in sentences[at:at + 1])
                                        and not _is_observation(sentence))):
            continue
        if (at and sentence.starts_paragraph and has_heading) or not _is_clinical(sentence):
            return sentences[at:]
        if _is_observation(sentence) and not VERBS.isdisjoint(sentence.words):
            return sentences[at:]
        if not has_heading and (len(sentences) == 1 or not _is_referral(sentence, at)):
            return sentences[at:]
    return []


def _is_referral(sentence: Sentence, place: int) -> bool:
    """Return whether a clinical sentence at the top of a text without headings is surely the referrer's."""
    words = sentence.words
    has_symptom = not (CLASSES["clinical"] - _WEAK).isdisjoint(words)
    is_finding = not CLASSES["affirming"].isdisjoint(words[:1]) and words[0] not in ("a", "the")
    return (has_symptom and not is_finding and "no" not in words[:1]) or (place > 0 and not has_symptom)


_WEAK = frozenset({"?", "query", "suspected", "known", "exclude", "rule", "evaluate", "assess", "history"})


def body_of(text: str, known: Headings) -> Body:
    """Return the sentences of a report, without its history, technique, comparison and recommendation."""
    headings = [Heading(None, 0, 0), *_headings(text, known)]
    ends = [*(heading.start for heading in headings[1:]), len(text)]
    # An unread section is closed if only other unread sections lie between it and the findings.
    closed, findings_follow = [], False
    for heading in reversed(headings):
        closed.append(findings_follow)
        findings_follow = heading.kind is Cue.FINDINGS_HEADING or (findings_follow and heading.kind in _UNREAD)
    body = Body([], [])
    part, has_described = body.original, False
    for (kind, _, start), end, is_closed in zip(headings, ends, reversed(closed), strict=True):
        if kind is Cue.ADDENDUM_HEADING:
            body.addenda.append(part := [])
        elif kind is Cue.ORIGINAL_HEADING or (part and not has_described and _restarts(kind, part)):
            part = body.original
        if kind in _UNREAD and is_closed:
            continue
        sentences = [sentence for sentence in sentences_in(text, start, end) if sentence.words]
        if kind is Cue.DETAIL_HEADING:
            sentences = _after_history(sentences[1:], has_heading=False)
        elif kind is Cue.IGNORED_HEADING and any(map(_is_observation, part[-20:])):
            sentences = _next_paragraphs(sentences)
        elif kind is Cue.IGNORED_HEADING or kind is None:
            sentences = _after_history(sentences, has_heading=kind is not None)
        part += sentences
        has_described = has_described or (part is body.original and any(map(_is_observation, sentences)))
    return body


def _restarts(kind: Cue | None, addendum: list[Sentence]) -> bool:
    """Return whether this heading starts the original report below an addendum that has had its say."""
    return (kind in _UNREAD or kind is Cue.FINDINGS_HEADING) and any(
        not _FINDING_WORDS.isdisjoint(sentence.words) or not VERBS.isdisjoint(sentence.words)
        for sentence in addendum[-20:]
    )


def _next_paragraphs(sentences: list[Sentence]) -> list[Sentence]:
    return next((sentences[at:] for at, s in enumerate(sentences) if at and s.starts_paragraph), [])
