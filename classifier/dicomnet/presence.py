"""Recognises the codes and words with which a structured report says that a finding is there or is not."""

import re

from classifier.dicomnet.structured_reports import Code
from classifier.identifiers import words
from classifier.vendor_results import Said, standard_key

_CODES = {
    Said.PRESENT: "SCT:52101004 SCT:373066001 SCT:410515003 SCT:410605003 SCT:410591008 SCT:10828004 "
    "SCT:260373001 SCT:373573001 RADLEX:RID28472 RADLEX:RID28474 DCM:121053",
    Said.SUSPECTED: "SCT:415684004 SCT:410590009 SCT:410592001 SCT:371930009 SCT:2931005 SCT:42425007 "
    "SCT:82334004 RADLEX:RID39175",
    Said.ABSENT: "SCT:2667000 SCT:373067005 SCT:410516002 SCT:410594000 SCT:410593006 SCT:260385009 "
    "SCT:260415000 SCT:373572006 SCT:260413007 RADLEX:RID28473 RADLEX:RID28475 "
    "SCT:272519000 DCM:121054 DCM:122288",
    Said.FAILED: "SCT:373068000 SCT:261665006",
}
_WORDS = {
    Said.PRESENT: "yes|true|present|positive|detected|found|definite|definitely present|known present|"
    "confirmed|abnormal|oui|ja|si",
    Said.SUSPECTED: "suspected|suspect|suspicious|possible|possibly|probable|probably|probably present|"
    "likely|doubt|doubtful|doute|equivocal|uncertain|indeterminate|borderline",
    Said.ABSENT: "no|false|absent|negative|none|normal|excluded|ruled out|unlikely|known absent|"
    "(definitely |probably )?not (present|detected|found|seen|identified|suspected)|non|nein",
    Said.FAILED: "failed|failure|error|unknown|undetermined|n a|not (evaluated|assessed|processed|available)",
}
_BY_CODE = {key: said for said, keys in _CODES.items() for key in keys.split()}
_BY_WORDS = {said: re.compile(pattern) for said, pattern in _WORDS.items()}

_NEGATION = re.compile(
    r"\b(no|not|non|none|without|absent|absence|negatives?|negat(ed|ion)|excluded|ruled out|free|resolved|"
    r"kein\w*|ohne|nicht|pas|sans|aucune?|sin|ausen\w+|assen\w+|geen)\b"
)
_BEFORE = re.compile(
    r"(?:(?P<absent>no(?: evidence of| signs? of)?|without|negative for|absence of|absent)|"
    r"(?P<suspected>suspected|possible|probable|suspicion of)) (?P<name>.+)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"([-+]?\d{1,9}(?:[.,]\d{1,20})?(?:e-?\d{1,2})?) ?(%|/ ?\d{1,4})?", re.IGNORECASE)
_AFTER = re.compile(r"(.+?) ?[:=(\[] ?([^:=(\[]+?)[)\]]?")
_LONGEST_ANSWER = 3


def answer_in(code: Code) -> Said | None:
    """Interpret a value such as Yes, Suspected or Absent, or return None if it is not such an answer."""
    if said := _BY_CODE.get(standard_key(code.scheme, code.value)):
        return said
    text = " ".join(words(code.meaning))
    return next((said for said, pattern in _BY_WORDS.items() if pattern.fullmatch(text)), None)


def has_negation(text: str) -> bool:
    return bool(_NEGATION.search(" ".join(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))))


def number_in(text: str) -> tuple[float, str] | None:
    """Return the number and the unit of a text such as `0.87`, `87%` or `7/10`."""
    found = _NUMBER.fullmatch(text)
    return (float(found[1].replace(",", ".")), found[2] or "") if found else None


def split(phrase: str) -> tuple[str, Said | None, tuple[float, str] | None]:
    """Separate a finding's name from an answer or a score, as in `No effusion` or `Effusion (0.87)`."""
    number = None
    if after := _AFTER.fullmatch(phrase):
        if number := number_in(after[2]):
            phrase = after[1]
        elif said := answer_in(Code(after[2], "", "")):
            return after[1], said, None
    if before := _BEFORE.fullmatch(phrase):
        return before["name"], Said.ABSENT if before["absent"] else Said.SUSPECTED, number
    parts = phrase.split()
    for length in range(min(_LONGEST_ANSWER, len(parts) - 1), 0, -1):
        if said := answer_in(Code(" ".join(parts[-length:]), "", "")):
            return " ".join(parts[:-length]).rstrip(" ,-"), said, number
    return phrase, None, number
