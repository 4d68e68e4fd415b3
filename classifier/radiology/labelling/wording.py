"""Normalise a report's descriptive text, so that copies of it from different systems compare as equal."""

import re
from collections.abc import Collection, Iterator

from classifier.radiology.labelling.sections import Body
from classifier.radiology.labelling.sentences import Sentence
from classifier.radiology.labelling.words import CLASSES, VERBS

_SIGNATURE = re.compile(
    r"(?i)(?:(?:report|electronically|digitally)\s+){0,2}"
    r"(?:reported|signed|dictated|verified|authori[sz]ed|transcribed|approved)\s+(?:by|on)\b"
)
_TITLES = frozenset({"radiologist", "radiographer", "consultant", "registrar", "gmc"})
_STATEMENT_WORDS = CLASSES["anatomy"] | CLASSES["findings"] | VERBS | {"no", "not"}


def wording_of(text: str, body: Body, deciding: Collection[int]) -> str:
    """Return the body's sentences without signatures, spaces or capitals.

    Every other word and mark is kept. `deciding` has the offsets of the sentences that decide a finding.
    """
    parts = (
        "".join(text[each.start : each.end] for each in _without_signatures(text, part, deciding))
        for part in (body.original, *body.addenda)
    )
    return "".join(("|".join(filter(None, parts)) or text).casefold().split())


def _without_signatures(
    text: str, sentences: list[Sentence], deciding: Collection[int]
) -> Iterator[Sentence]:
    """Yield the sentences that are not part of a signature.

    A signature runs to the end of its line, and includes any job titles on the lines below.
    """
    is_signature = False
    for sentence in sentences:
        goes_on = is_signature and not (sentence.starts_line and _TITLES.isdisjoint(sentence.words))
        is_signature = bool(goes_on or _SIGNATURE.match(text, sentence.start))
        if not is_signature or sentence.start in deciding or not _STATEMENT_WORDS.isdisjoint(sentence.words):
            yield sentence
