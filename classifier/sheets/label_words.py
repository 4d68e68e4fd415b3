"""The words that people use for labels and PCR results. One that could mean two things is never guessed."""

import re
import unicodedata

from classifier.labels import COVID19, LABELS, NORMAL, PNEUMONIA, RESULT_NAMES
from classifier.sheets.tables import squeeze

OTHER_FINDING = "other_finding"
UNREADABLE = "unreadable"
POSITIVE = "positive"
NEGATIVE = "negative"
ANSWERS = (*LABELS, OTHER_FINDING, UNREADABLE)
PCR_RESULTS = (POSITIVE, NEGATIVE)

_COVID = r"(covid(19|2019)?|sarscov2|2019ncov|ncov|corona(virus)?(disease)?(19|2019)?)"
_PNEUMONIA = r"(pneumonias?|pneumonie|neumonia|polmonite)"

# Each pattern must match the whole text, less its spaces and punctuation.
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

# Signs of doubt or denial, and a minus at either end, since "COVID-" is how people write COVID-negative.
_HEDGE = re.compile(r"""[^\w\s.,;:/|&()\[\]'"+-]|\+/?-|^-|-\W*$""")


class UnclearWord(ValueError):
    """The text has no single meaning. The message quotes it and says what to write."""


def parse_label(text: str) -> str:
    """One of LABELS, or a reader's answer that is no label: OTHER_FINDING or UNREADABLE."""
    # "Pneumonia/COVID-19" offers two labels, whereas "Pneumonia/Viral/COVID-19" narrows one down.
    word = squeeze(text)
    is_a_choice = len(re.findall(r"[/|+&,;]\s*[a-z]", text, re.I)) == 1
    label = _meaning(text, _LABELS)
    if label and not (label == COVID19 and is_a_choice):
        return label
    if word.isdigit():
        why = "is a code, and data sets number their classes differently"
    elif re.fullmatch(rf"no[nt]?{_COVID}|{_COVID}?neg(ative)?|no{_PNEUMONIA}", word):
        why = "says only what the film is not"
    elif _meaning(text, _PCR_WORDS):
        why = "reads as a test's result, which belongs in a 'pcr' column"
    else:
        why = "is not clearly one label"
    raise UnclearWord(f"{_quoted(text)} {why}. Write normal, pneumonia or COVID-19.")


def parse_pcr(text: str) -> str:
    """POSITIVE, NEGATIVE or "". "Yes", 1 and a lone dash are unclear: they may say that a test was done."""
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
