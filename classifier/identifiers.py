"""Normalises and compares patient IDs, accession numbers and names, and detects anonymisers' placeholders."""

import re
import unicodedata

_PLACEHOLDER = re.compile(
    r"0*|x+|anon(ym(ous|e|o|i[sz]ed|i[sz]iert))?(id|patient)?|deidentified|removed|redacted|unknown|unbekannt"
    r"|inconnu|none|null|nan|na|noid|notavailable|patient(id)?|accession(number)?"
)
# Unicode normalisation does not reduce these letters to a plain letter and an accent, so they are mapped
# here.
_STROKES = str.maketrans("øłđħı", "oldhi")


def fold(text: str) -> str:
    """Return the text in lower case and without accents, for comparison."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(char for char in letters if not unicodedata.combining(char)).translate(_STROKES)


def same(one: str, other: str) -> bool:
    """Return whether two identifiers are equal, ignoring case and accents."""
    return fold(one) == fold(other)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text))


def identifier(text: str) -> str:
    """Return the identifier in normalised form, or an empty string for a placeholder such as "Anonymous".

    Keeping a placeholder would merge unrelated patients who share it.
    """
    return "" if _PLACEHOLDER.fullmatch("".join(words(text))) else unicodedata.normalize("NFC", text.strip())
