"""Patient ids, accession numbers and names, as people and anonymisers write them."""

import re
import unicodedata

_PLACEHOLDER = re.compile(
    r"0*|x+|anon(ym(ous|e|o|i[sz]ed|i[sz]iert))?(id|patient)?|deidentified|removed|redacted|unknown|unbekannt"
    r"|inconnu|none|null|nan|na|noid|notavailable|patient(id)?|accession(number)?"
)
# Letters whose stroke is no combining mark.
_STROKES = str.maketrans("øłđħı", "oldhi")


def fold(text: str) -> str:
    """Without case or accents, composed or not."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(char for char in letters if not unicodedata.combining(char)).translate(_STROKES)


def same(one: str, other: str) -> bool:
    """Return whether two identifiers are equal, ignoring case and accents."""
    return fold(one) == fold(other)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text))


def identifier(text: str) -> str:
    """The text, or nothing if it is a placeholder such as "Anonymous", which would join strangers."""
    return "" if _PLACEHOLDER.fullmatch("".join(words(text))) else unicodedata.normalize("NFC", text.strip())
