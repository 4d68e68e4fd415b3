"""Read the answer in a template line, such as "Pneumothorax: none"."""

from collections.abc import Sequence
from enum import Enum, auto

from classifier.radiology.labelling.cues import Cue
from classifier.radiology.labelling.phrases import Term
from classifier.radiology.labelling.words import AFFIRMING, CLASSES, MODIFIERS


class Effect(Enum):
    """How the rest of a sentence modifies a finding."""

    NONE = auto()
    AFFIRMED = auto()
    HEDGED = auto()
    NEGATED = auto()
    IGNORED = auto()


ANSWER_MARKS = frozenset(":-=?")
# The maximum number of terms in a template line's label, and in its answer.
LONGEST = 8
_NEGATIVE_ANSWERS = frozenset({"no", "none", "nil", "negative", "absent", "n", "neg", "false", "0"})
# These surround the answer in "There is no evidence of this".
_AROUND_NO = CLASSES["evidence"] | {"there", "sign", "of", "this", "one", "it", "any"}
_SIDES = frozenset({"left", "right", "l", "r", "(", ")"})
_AFTER_LABEL = _SIDES | CLASSES["seen"] | {"lesion", "change", "?"}
_UNANSWERED = (["n", "/", "a"], ["na"], ["not", "assessed"], ["not", "applicable"], ["not", "evaluated"])


def read_answers(terms: Sequence[Term], effects: list[Effect]) -> None:
    """Update `effects` for each finding that a template line answers, as in "Pneumothorax: none"."""
    start = 0
    for at, term in enumerate(terms):
        if term.word in ANSWER_MARKS:
            label, start = _label(terms, max(start, at - LONGEST), at), at + 1
        elif term.findings and at + 2 == len(terms) and terms[-1].word in _NEGATIVE_ANSWERS:
            # In a table row, no punctuation separates the label from its answer.
            label = [at]
        else:
            continue
        if not label:
            continue
        codes = {code for index in label for code, _ in terms[index].findings}
        effect = _effect_of(terms[at + 1 : at + 1 + LONGEST], codes)
        if effect is Effect.IGNORED and (term.word != ":" or _is_statement(terms[max(label[0] - 3, 0) : at])):
            continue
        if effect:
            for index in label:
                effects[index] = effect


def _is_statement(terms: Sequence[Term]) -> bool:
    return any(term.word in AFFIRMING or Cue.IGNORED_PHRASE in term.cues for term in terms)


def _label(terms: Sequence[Term], start: int, mark: int) -> list[int]:
    """Return the positions of the findings that the answer after this mark applies to."""
    for at in range(mark - 1, start - 1, -1):
        if terms[at].word == ";" or (terms[at].word == "," and _is_statement(terms[start:at])):
            start = at
            break
    found = [at for at in range(start, mark) if terms[at].findings]
    # In "Lungs: edema Heart: normal", the label is "Heart".
    return found if found and all(term.word in _AFTER_LABEL for term in terms[found[-1] + 1 : mark]) else []


def _effect_of(answer: Sequence[Term], codes: set[str]) -> Effect | None:
    """Return what an answer does to the findings in its label, or None if it leaves them as they are."""
    words = [term.word for term in answer]
    if not words or words in _UNANSWERED:
        return Effect.IGNORED
    remaining_cues = [term.cues for term in answer if term.word not in _AROUND_NO]
    if "no" in words and remaining_cues == [{Cue.NEGATION_BEFORE}]:
        return Effect.NEGATED
    if words[0] == "yes":
        return Effect.AFFIRMED
    first = next((term for term in answer if term.findings or term.word in ",;"), None)
    if first and not codes.isdisjoint(code for code, _ in first.findings):
        # The answer names the finding again, so the label is only a heading.
        return Effect.IGNORED
    if words in (["normal"], ["clear"], ["unremarkable"]):
        return Effect.NEGATED
    if not _SIDES.isdisjoint(words):
        by_side = {word for word in words if word not in _SIDES and word not in CLASSES["seen"]} - set(",;:-")
        if by_side and by_side <= _NEGATIVE_ANSWERS:
            return Effect.NEGATED
        if words[0] in _SIDES and not by_side.isdisjoint(_NEGATIVE_ANSWERS):
            return Effect.AFFIRMED
    if words[0] in _NEGATIVE_ANSWERS and Cue.STILL_PRESENT not in answer[0].cues:
        rest = [word for word in words[1:] if word not in CLASSES["seen"]]
        if not rest or rest[0] in ",;()" or ":" in rest[1:4]:
            return Effect.NEGATED
    if Cue.HEDGE_BEFORE in answer[0].cues and all(word in MODIFIERS for word in words[1:]):
        return Effect.HEDGED
    return None
