"""Recognises a patient's name or id in a file path or other text. Names are kept only as keyed hashes."""

from collections.abc import Iterable
from functools import cache

from classifier.identifiers import identifier, words
from classifier.services.shared.keys import Hasher

# Shorter ids and names would be found in too many unrelated paths.
SHORTEST_MENTION, SHORTEST_SURNAME = 4, 3
MOST_WORDS = 6


def run_together(text: str) -> str:
    return "".join(words(text))


def phrases_in(text: str) -> set[str]:
    """Return every sequence of up to `MOST_WORDS` consecutive words, joined without spaces or punctuation."""
    parts = words(text)
    return {
        "".join(parts[start : start + n]) for n in range(1, MOST_WORDS + 1) for start in range(len(parts))
    }


def name_keys(patient_name: str, hashed: Hasher) -> dict[str, list[str]]:
    """Return keyed hashes of the full name and the surname in a DICOM person name.

    Each hash is prefixed with the name's length, so that a search can skip hashing text of any other length.
    """
    family, given, *_ = map(run_together, f"{identifier(patient_name).split('=')[0]}^".split("^"))
    forms = {
        "full": {each for each in (family + given, given + family) if len(each) >= SHORTEST_MENTION},
        "surname": {family} if len(family) >= SHORTEST_SURNAME else set(),
    }
    return {
        form: sorted(f"{len(each)}:{hashed(each)}" for each in names)
        for form, names in forms.items()
        if names
    }


class KnownNames:
    """A set of hashed names, as `name_keys` makes them, that can be searched for in text."""

    def __init__(self, keys: Iterable[str], hashed: Hasher) -> None:
        self.keys = set(keys)
        self._lengths = {int(key.partition(":")[0]) for key in self.keys}
        self._hashed = cache(hashed.__call__)

    def found_in(self, phrases: set[str]) -> set[str]:
        """Return the keys of the names that are among these phrases."""
        candidates = (each for each in phrases if len(each) in self._lengths)
        return {f"{len(each)}:{self._hashed(each)}" for each in candidates} & self.keys
