"""The phrase lists used to extract labels from reports: the built-in ones and this site's additions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from classifier.identifiers import words
from classifier.models import Action, Finding, PhraseList, User
from classifier.radiology.labelling import CUE_HELP, CUES, DENIALS, HINTS, PHRASES, Cue
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

MOST_PHRASES, LONGEST_PHRASE = 500, 100
Kind = PhraseList.Kind


@dataclass(frozen=True)
class Listed:
    kind: str
    name: str
    title: str
    explanation: str
    built_in: Sequence[str]
    added: Sequence[str]
    hints: Sequence[str] = ()
    """The built-in phrases that make a finding uncertain."""
    denials: Sequence[str] = ()
    """The built-in phrases that say that a finding is absent."""


def additions() -> dict[str, dict[str, list[str]]]:
    """Return this site's additions, by the kind and then the name of their list."""
    added: dict[str, dict[str, list[str]]] = {kind: {} for kind in Kind.values}
    for kind, name, phrases in PhraseList.objects.values_list("kind", "name", "phrases"):
        added[kind][name] = phrases
    return added


def all_lists() -> list[Listed]:
    added = additions()
    of_findings, of_cues = added[Kind.FINDING], added[Kind.CUE]
    findings = [
        Listed(
            kind=Kind.FINDING.value,
            name=code,
            title=name,
            explanation="",
            built_in=PHRASES.get(code, ()),
            added=of_findings.get(code, ()),
            hints=HINTS.get(code, ()),
            denials=DENIALS.get(code, ()),
        )
        for code, name in Finding.objects.values_list("code", "name")
    ]
    cues = [Listed(Kind.CUE.value, cue.value, *CUE_HELP[cue], CUES[cue], of_cues.get(cue, ())) for cue in Cue]
    return findings + cues


@case_lock()
def replace(
    user: User, kind: str, name: str, lines: Iterable[str], seen: Sequence[str] | None = None
) -> None:
    """Replace this site's additions to one phrase list. The sweep process then relabels stored reports.

    `seen` holds the additions that the user was shown. Raise `Refusal` if the list has changed since then.
    """
    listed = next((each for each in all_lists() if (each.kind, each.name) == (kind, name)), None)
    phrases = list(dict.fromkeys(" ".join(line.split()) for line in lines if line.strip()))
    if listed is None:
        raise Refusal("There is no such phrase list.")
    if len(phrases) > MOST_PHRASES or any(len(each) > LONGEST_PHRASE for each in phrases):
        raise Refusal(f"A list can have {MOST_PHRASES} phrases, each of up to {LONGEST_PHRASE} characters.")
    if faulty := next((each for each in phrases if not (words(each) and each.isprintable())), None):
        raise Refusal(f"The phrase {faulty!r} needs a letter or a digit, and cannot have control characters.")
    if seen is not None and list(listed.added) not in (list(seen), phrases):
        raise Refusal(
            "Nothing was saved, because someone has changed this list since you opened it. It now has: "
            f"{'; '.join(listed.added) or 'no phrase'}. Add any of those that should stay, and save again."
        )
    if phrases != list(listed.added):
        PhraseList.objects.filter(kind=kind, name=name).delete()
        if phrases:
            PhraseList.objects.create(kind=kind, name=name, phrases=phrases)
        audit.record(user, Action.CHANGED_SETTINGS, detail=f"Changed the report phrases: {listed.title}")
