"""Parsing of the words used for labels, findings and PCR results. Ambiguous words are rejected."""

import re
import unicodedata

from classifier.labels import (
    ABSENT,
    COVID19,
    LABELS,
    NEGATIVE,
    NO_PNEUMONIA,
    NORMAL,
    OTHER_FINDING,
    PNEUMONIA,
    POSITIVE,
    PRESENT,
    RESULT_NAMES,
    UNREADABLE,
)
from classifier.sheets.tables import squeeze

ANSWERS = (*LABELS, OTHER_FINDING, UNREADABLE, NO_PNEUMONIA)
PCR_RESULTS = (POSITIVE, NEGATIVE)
PRESENCES = (PRESENT, ABSENT)

_COVID = r"(covid(19|2019)?|sarscov2|2019ncov|ncov|corona(virus)?(disease)?(19|2019)?)"
_PNEUMONIA = r"(pneumonias?|pneumonie|neumonia|polmonite)"

# Each pattern must match the whole text after its spaces and punctuation have been removed.
_LABELS = {
    NORMAL: (
        r"normal(s|e|chest|cxr|study|xray|lungs)?|healthy|nad|unremarkable|withinnormallimits"
        rf"|no(findings?|abnormality(detected)?)|{squeeze(RESULT_NAMES[NORMAL])}"
    ),
    PNEUMONIA: (
        rf"(other)?(non{_COVID})?(viral|bacterial|fungal|lobar|broncho|aspiration|communityacquired)?{_PNEUMONIA}"
        rf"|{_PNEUMONIA}(other|viral|virus|bacterial?|fungal|no[nt]{_COVID})"
    ),
    COVID19: (
        rf"(confirmed)?{_COVID}({_PNEUMONIA}|infection|positive|confirmed)?|{_PNEUMONIA}(viral|dueto)?{_COVID}"
    ),
    OTHER_FINDING: r"otherfindings?",
    UNREADABLE: r"unreadable|nondiagnostic|uninterpretable",
}
_PCR_WORDS = {
    POSITIVE: rf"{_COVID}?(rt)?(pcr)?(pos|positiv[eoa]?|positif|detected|reactive)",
    NEGATIVE: rf"{_COVID}?(rt)?(pcr)?(neg|negativ[eoa]?|negatif|(not|non|un)(detected|reactive))",
}
_NO_PCR = ("na", "nan", "null", "none", "notdone", "nottested", "notperformed", "unknown", "pending")
_PCR_SIGNS = {"+": POSITIVE, "+ve": POSITIVE, "-ve": NEGATIVE}
_NO_PNEUMONIA = {NO_PNEUMONIA: rf"(no[nt]?|without|negativefor){_PNEUMONIA}|{_PNEUMONIA}(absent|neg(ative)?)"}
# Spreadsheets save TRUE and FALSE in their own language.
_PRESENCE_WORDS = {
    PRESENT: "y|yes|t|true|present|pos|positiv[eoa]?|positif|detected|seen|ja|oui|si|wahr|vrai|verdadero",
    ABSENT: (
        "n|no|f|false|absent|neg|negativ[eoa]?|negatif|not(present|detected|seen)|nein|non|falsch|faux|falso"
    ),
}
_PRESENCE_SIGNS = {**dict.fromkeys(("+", "+ve", "✓", "✔"), PRESENT), "-ve": ABSENT}
# "None" is left out, because it can also say that the finding is absent.
_NO_ANSWER = ("na", "nan", "null", "unknown", "notassessed", "notasked", "notdone", "nottested", "pending")

# Symbols that suggest uncertainty or negation. They include a minus at either end, because "COVID-" is a
# common way to write COVID-negative.
_HEDGE = re.compile(r"""[^\w\s.,;:/|&()\[\]'"+-]|\+/?-|^-|-\W*$""")


class UnclearWord(ValueError):
    """Raised when a cell cannot be interpreted safely. The message tells the user what to write instead."""


def parse_label(text: str) -> str:
    """Return the label that the text names: one of LABELS, OTHER_FINDING or UNREADABLE."""
    # "Pneumonia/COVID-19" offers a choice of two labels, whereas "Pneumonia/Viral/COVID-19" is a hierarchy
    # that ends in one label.
    word = squeeze(text)
    is_a_choice = len(re.findall(r"[/|+&,;]\s*[a-z]", text, re.I)) == 1
    label = _meaning(text, _LABELS)
    if label and not (label == COVID19 and is_a_choice):
        return label
    if word.isdigit():
        why = "is a code, and data sets number their classes differently"
    elif re.fullmatch(rf"no[nt]?{_COVID}|{_COVID}?neg(ative)?|no{_PNEUMONIA}", word):
        why = "says only what the image does not show"
    elif _meaning(text, _PCR_WORDS):
        why = "looks like a test result, which belongs in a 'pcr' column"
    else:
        why = "is not clearly one label"
    raise UnclearWord(f"{_quoted(text)} {why}. Write normal, pneumonia or COVID-19.")


def parse_answer(text: str) -> str:
    """Parse a cell of a label column, which may hold a label or "No pneumonia". Return one of ANSWERS."""
    return _meaning(text, _NO_PNEUMONIA) or parse_label(text)


def parse_presence(text: str) -> str:
    """Parse a yes/no cell, and return PRESENT, ABSENT, or "" for no answer.

    A lone dash, a cross and -1 raise UnclearWord, because their meanings vary between sheets.
    """
    plain = _plain(text).lower()
    if number := re.fullmatch(r"\+?([01])([.,]0+)?(e[+-]?0+)?", plain):
        return PRESENT if number[1] == "1" else ABSENT
    if squeeze(text) in _NO_ANSWER:
        return ""
    if presence := _PRESENCE_SIGNS.get(plain) or _meaning(text, _PRESENCE_WORDS):
        return presence
    raise UnclearWord(f"{_quoted(text)} is not clearly yes or no. Write yes or no, or leave the cell empty.")


def parse_pcr(text: str) -> str:
    """Parse a PCR result, and return POSITIVE, NEGATIVE, or "" for no result.

    "Yes" and 1 raise UnclearWord, because they may mean only that a test was done.
    """
    if squeeze(text) in _NO_PCR:
        return ""
    if result := _PCR_SIGNS.get(_plain(text).lower()) or _meaning(text, _PCR_WORDS):
        return result
    raise UnclearWord(
        f"{_quoted(text)} is not a clear PCR result. Write positive or negative, or leave it empty."
    )


def _meaning(text: str, patterns: dict[str, str]) -> str:
    if _HEDGE.search(_plain(text)):
        return ""
    word = squeeze(text)
    return next((meaning for meaning, pattern in patterns.items() if re.fullmatch(pattern, word)), "")


def _plain(text: str) -> str:
    return re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text)).strip()


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f"'{text[:40]}…'" if len(text) > 40 else f"'{text}'"
