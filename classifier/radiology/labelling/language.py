"""Tell whether a text is in English."""

from collections.abc import Container, Iterable

from classifier.radiology.labelling.sentences import Sentence
from classifier.radiology.labelling.words import CLASSES, LINKING, MODIFIERS

LEAST_ENGLISH_SHARE = 0.2
LEAST_KNOWN_SHARE = 0.7
_ENGLISH_ENDINGS = ("ing", "ed", "ly", "ous", "ity")
_KNOWN = (
    LINKING | MODIFIERS | CLASSES["finishing"] | CLASSES["anatomy"] | CLASSES["observing"] | CLASSES["seen"]
)


def is_english(sentences: Iterable[Sentence], vocabulary: Container[str]) -> bool:
    """Return whether enough words are English. `vocabulary` has the words that start a known phrase."""
    words = [word for sentence in sentences for word in sentence.words if len(word) > 1 and word.isalpha()]
    english = sum(
        word in CLASSES["english"] or (len(word) > 5 and word.endswith(_ENGLISH_ENDINGS)) for word in words
    )
    if 2 * sum(map(CLASSES["foreign"].__contains__, words)) > english:
        return False
    # Also accept text that is mostly known terms, such as "No pneumothorax", which has no distinctly English
    # word.
    return english >= LEAST_ENGLISH_SHARE * len(words) or (
        sum(word in _KNOWN or word in vocabulary for word in words) >= LEAST_KNOWN_SHARE * len(words)
    )
