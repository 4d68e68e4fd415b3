"""Split text into words with standardised spelling, and load the word classes that the rules use."""

import re
import tomllib
import unicodedata
from functools import lru_cache
from importlib.resources import files
from typing import Any

_TOKEN = re.compile(r"[^\W\d_]{1,40}|\d{1,9}(?:\.\d{1,9})?|[,;:?()/=%±>]|(?<!\w)-|-(?!\w)")
_REWRITES = {
    "can not": "cannot",
    "can't": "cannot",
    "n't": " not",
    "+/-": " ± ",
    "&": " and ",
    "and/or": "or",
    "c/w": "consistent with",
    "air space": "airspace",
    "air-space": "airspace",
    "[ ]": " no ",
    "[]": " no ",
    "\N{BALLOT BOX}": " no ",
    "x-ray": "xray",
    "x ray": "xray",
    "cardio-": "cardio",
    "\N{EN DASH}": " - ",
    "\N{EM DASH}": " - ",
}
# A row of dots is read as a dash, and so is a bar that is followed by more words, as in a table.
_REWRITE = re.compile("|".join(map(re.escape, _REWRITES)) + r"|\.{3,}|\|(?= ?\w)")
# "May" in a date is not a hedge.
_MONTH = re.compile(r"\bmay(?= (?:\d|is\b|was\b|has\b))")
_SPELLINGS = {
    "oedem": "edem",
    "haem": "hem",
    "tumour": "tumor",
    "favour": "favor",
    "visualis": "visualiz",
}
# These words keep their final "s". "The lungs are clear" covers both sides, but "the lung is clear" does not.
_KEPT_PLURALS = {"lungs", "does", "sans", "dans", "sats"}


def load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=20_000)
def _standard(word: str) -> str:
    """Return the singular of a word in American spelling, without accents."""
    if not word.isascii():
        word = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    for british, american in _SPELLINGS.items():
        word = word.replace(british, american)
    if len(word) < 4 or word[-1] != "s" or word[-2] in "sui" or word in _KEPT_PLURALS:
        return word
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith("sses") else word[:-1]


def words_of(text: str) -> list[str]:
    """Return the words, numbers and punctuation marks of a text, in the form in which they are compared."""
    text = " ".join(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    if "may " in text:
        text = _MONTH.sub("month", text)
    return list(
        map(_standard, _TOKEN.findall(_REWRITE.sub(lambda found: _REWRITES.get(found[0], " - "), text)))
    )


CLASSES = {name: frozenset(words_of(text)) for name, text in load("words").items()}
LINKING = CLASSES["linking"]
AFFIRMING = CLASSES["affirming"]
DESCRIBING = CLASSES["describing"]
VERBS = CLASSES["verbs"]
PREPOSITIONS = CLASSES["prepositions"]
CONJUNCTIONS = CLASSES["conjunctions"]
MODIFIERS = AFFIRMING | DESCRIBING | CLASSES["adjectives"]
PUNCTUATION = frozenset(",;:()-/=")
