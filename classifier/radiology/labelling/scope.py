"""Determine which findings in a sentence fall within the scope of each negation, hedge or recommendation."""

from collections.abc import Iterator, Sequence

from classifier.labels import ABSENT, UNCERTAIN
from classifier.radiology.labelling.cues import Cue
from classifier.radiology.labelling.phrases import Term
from classifier.radiology.labelling.templates import ANSWER_MARKS, Effect, read_answers
from classifier.radiology.labelling.words import (
    AFFIRMING,
    CLASSES,
    CONJUNCTIONS,
    DESCRIBING,
    LINKING,
    MODIFIERS,
    PREPOSITIONS,
    PUNCTUATION,
    VERBS,
)

SEPARATORS = frozenset({",", "and", "or", "-", "(", ")"})
# The maximum number of terms before an "or" that are searched for alternatives.
NEAR = 12
_BEFORE = frozenset({Cue.NEGATION_BEFORE, Cue.HEDGE_BEFORE})
_AFTER = frozenset({Cue.NEGATION_AFTER, Cue.HEDGE_AFTER})
_ENDS_CLAUSE = (PUNCTUATION | PREPOSITIONS | CONJUNCTIONS | {"here", "today", "now"}) - {
    "of",
    "to",
    "for",
    "that",
}
_SEEN = CLASSES["seen"]
_AUXILIARIES = VERBS | {"now", "since", "been", "completely", "fully", "be"}
_BEFORE_PREDICATE = _AUXILIARIES | ANSWER_MARKS | {",", "(", "which", "also", "a", "still", "again", "but"}
_OWN_STATEMENT = VERBS | CLASSES["changing"]
_OBSERVATION = _OWN_STATEMENT | _SEEN | {"left", "right", "bilateral", "heart"}
# A cue's scope continues past a colon that follows one of these words, as in "no evidence of: effusion".
_LEAD_INS = PREPOSITIONS | {"include", "differential", "no", "negative", "diagnosis", "possibility"}
_WITHOUT_SUBJECT = (
    (LINKING - CLASSES["anatomy"]) | PREPOSITIONS | CLASSES["persisting"] | {";", "small", "side"}
)
_PAST = frozenset({"previous", "prior"})
_CURRENT = VERBS | CLASSES["persisting"] | {"again", "improved", "improving", "new", "compared", "resolving"}
# These operations negate only a nodule or a mass, which they remove. Any other finding is a complication.
_OPERATIONS = frozenset({"resection", "excision", "lobectomy", "pneumonectomy"})
# These cues apply only to the next item, unless an "or" follows it.
_SHORT = _OPERATIONS | {"not", "resolved", "or"}
# A separator after one of these joins two adjectives, as in "new or larger".
_ADJECTIVES = MODIFIERS - CLASSES["final_modifiers"]


def labels_in(terms: Sequence[Term]) -> Iterator[tuple[str, str]]:
    """Yield the code and label of each finding that a sentence speaks about."""
    effects = [Effect.NONE] * len(terms)
    if any(term.cues for term in terms):
        terms = [_directed(terms, at) if term.cues else term for at, term in enumerate(terms)]
        _keep_other_side(terms)
        _reach_forwards(terms, effects)
        _reach_backwards(terms, effects)
    read_answers(terms, effects)
    _ignore_past(terms, effects)
    if any(term.word in CLASSES["mimics"] for term in terms):
        terms = _explain_away(terms, effects)
    for term, effect in zip(terms, effects, strict=True):
        if effect is Effect.IGNORED:
            continue
        for code, label in term.findings:
            if label == ABSENT or effect is Effect.NEGATED:
                yield code, ABSENT
            else:
                yield code, UNCERTAIN if effect is Effect.HEDGED else label


def _directed(terms: Sequence[Term], at: int) -> Term:
    """Decide whether a two-way cue, such as "resolved" or "likely", applies forwards or backwards here."""
    term = terms[at]
    if term.cues.isdisjoint(_BEFORE) or term.cues.isdisjoint(_AFTER):
        return term
    following = terms[at + 1].word if at + 1 < len(terms) else ","
    # In "a mass, likely in the lingula", only the place is in doubt.
    hedges_place = (
        following in PREPOSITIONS and Cue.HEDGE_AFTER in term.cues and terms[at - 1].word not in VERBS
    )
    is_last = following in _ENDS_CLAUSE and not hedges_place
    is_predicate = at > 0 and terms[at - 1].word in _AUXILIARIES and Cue.NEGATION_AFTER in term.cues
    introduces_list = at + 2 < len(terms) and terms[at + 1].word == ":"
    looks_back = at > 0 and (is_last or is_predicate) and not introduces_list
    return term._replace(cues=term.cues - (_BEFORE if looks_back else _AFTER))


def _keep_other_side(terms: list[Term]) -> None:
    """Cancel a negation that covers one side only, as in "resolved on the right but persists on the left"."""
    persists = has_side = False
    for at in range(len(terms) - 1, -1, -1):
        term = terms[at]
        if Cue.NEGATION_AFTER in term.cues and persists and has_side:
            terms[at] = Term(term.word)
        if term.findings or term.word not in _WITHOUT_SUBJECT:
            return
        persists, has_side = (
            persists or term.word in CLASSES["persisting"],
            has_side or term.word in ("left", "right"),
        )


def _ends_scope(term: Term) -> bool:
    is_denial = bool(term.findings) and term.findings[-1][1] == ABSENT
    return term.word == ";" or Cue.NEW_CLAUSE in term.cues or is_denial


def _opens_scope(term: Term) -> bool:
    """Return whether a term starts a new negation or hedge.

    The word "suspicious" in "no suspicious nodule" does not, because it is part of what is negated.
    """
    return not term.cues.isdisjoint(_BEFORE) and term.word not in CLASSES["qualifying"]


def _item(terms: Sequence[Term], separator: int, step: int) -> list[Term]:
    """Return the terms on one side of a separator, as far as the next separator or the end of the clause."""
    item, at = [], separator + step
    while 0 <= at < len(terms) and terms[at].word not in SEPARATORS:
        item.append(terms[at])
        if _ends_scope(terms[at]):
            break
        at += step
    return item


def _list_goes_on(terms: Sequence[Term], at: int, or_follows: bool) -> bool:
    """Return whether the item after this separator belongs to the list that a cue opened."""
    if terms[at].word == "or" or terms[at - 1].word in _ADJECTIVES:
        return True
    item = _item(terms, at, 1)
    if not item:
        return True
    words = [term.word for term in item]
    if words[0] in AFFIRMING or any(map(_opens_scope, item[:2])):
        return False
    if or_follows:
        return True
    has_predicate = not VERBS.isdisjoint(words) and words[-1] not in _SEEN
    is_described = not (AFFIRMING.isdisjoint(words) and DESCRIBING.isdisjoint(words))
    return not (has_predicate or is_described or terms[at].word in "-()" or words[-1] in ("present", "noted"))


def _cue_goes_on(terms: Sequence[Term], at: int, opener: str, or_follows: bool) -> bool:
    """Return whether the scope of the cue whose first word is `opener` continues past this separator."""
    word = terms[at].word
    if opener in _SHORT and word != "or":
        return False
    if opener in ("resolution", "clearing", "clearance") and word == "and":
        return not any(term.word in _OWN_STATEMENT for term in _item(terms, at, 1))
    # The items of a differential diagnosis can have a size or a place, as in "infection, mild edema".
    is_differential = opener in ("differential", "consideration") and word in (",", "and")
    if is_differential and not any(term.word in _OBSERVATION for term in _item(terms, at, 1)):
        return True
    return _list_goes_on(terms, at, or_follows)


def _or_follows(terms: Sequence[Term]) -> list[bool]:
    """Return for each term whether an "or" comes later in its clause, before any other cue."""
    follows, found = [], False
    for term in reversed(terms):
        follows.append(found)
        if term.word in ("or", "nor"):
            found = True
        elif _ends_scope(term) or term.word in VERBS or _opens_scope(term):
            found = False
    return follows[::-1]


def _reach_forwards(terms: Sequence[Term], effects: list[Effect]) -> None:
    or_follows = _or_follows(terms)
    effect, opener = Effect.NONE, ""
    # In "no cavitation within the mass", the negation pauses at "within".
    is_paused = has_finding = False
    for at, term in enumerate(terms):
        word, cues = term.word, term.cues
        previous = terms[at - 1].word if at else ""
        if word in SEPARATORS and effect is not Effect.NONE:
            is_paused = False
            if not _cue_goes_on(terms, at, opener, or_follows[at]):
                effect = Effect.NONE
        elif effect is Effect.IGNORED and (word == "with" or (opener == "if" and word != ";")):
            pass
        elif _ends_scope(term) or (word == ":" and previous not in _LEAD_INS):
            effect, is_paused = Effect.NONE, False
        elif Cue.NOT_OBSERVED in cues:
            # After a finding, as in "apical opacity, rule out TB", "rule out" is a hedge and not a request.
            is_hedge = has_finding and word in ("rule", "r") and effect is Effect.NONE
            effect, opener, is_paused = Effect.HEDGED if is_hedge else Effect.IGNORED, word, False
        elif effect is Effect.IGNORED and word != "no":
            effect = Effect.NONE if word in CLASSES["causes"] else effect
        elif Cue.STILL_PRESENT in cues:
            effect, opener, is_paused = Effect.AFFIRMED, word, False
        elif Cue.NEGATION_BEFORE in cues:
            effect, opener, is_paused = Effect.NEGATED, word, False
        elif Cue.HEDGE_BEFORE in cues:
            is_paused = False
            if effect is not Effect.NEGATED or word in ("?", "cannot"):
                effect, opener = Effect.HEDGED, word
        elif Cue.ALTERNATIVE in cues and effect is not Effect.NEGATED:
            if word != "or" or previous not in _ADJECTIVES:
                _hedge_earlier_alternatives(terms, effects, at)
                effect, opener = Effect.HEDGED, "or"
        elif effect is Effect.NEGATED:
            is_complication = opener in _OPERATIONS and all(code != "nodule" for code, _ in term.findings)
            is_paused = _is_paused(terms, at, is_paused) or (is_complication and bool(term.findings))
        effects[at] = Effect.NONE if is_paused else effect
        has_finding = has_finding or bool(term.findings)


def _is_paused(terms: Sequence[Term], at: int, was_paused: bool) -> bool:
    """Return whether this term is exempt from a negation because it only says where or when.

    In "no cavitation within the mass", for example, the mass is not negated.
    """
    word, previous = terms[at].word, terms[at - 1]
    if word in ("post", "status", "s"):
        return was_paused or bool(previous.findings)
    if word in CLASSES["places"] or (word == "of" and at + 1 < len(terms) and terms[at + 1].word == "the"):
        return was_paused or previous.word not in CLASSES["evidence"]
    resumes = (word == "to" and previous.word != "adjacent") or Cue.IGNORED_PHRASE in terms[at].cues
    return was_paused and not resumes


def _hedge_earlier_alternatives(terms: Sequence[Term], effects: list[Effect], at: int) -> None:
    """Hedge the findings that come directly before "or" or "versus"."""
    wants_finding = True
    for index in range(at - 1, max(at - NEAR, -1), -1):
        term = terms[index]
        if term.findings and wants_finding:
            wants_finding = False
            if effects[index] is Effect.NONE and term.findings[0][0] != "opacity":
                effects[index] = Effect.HEDGED
        elif term.word == ",":
            wants_finding = True
        elif term.word != "change" or not wants_finding:
            return


def _is_past_doubt(terms: Sequence[Term], at: int) -> bool:
    """Return whether a hedge only identifies a finding, as in "the nodule questioned before is not seen"."""
    return terms[at].word in ("questioned", "suspected", "suggested") and terms[at - 1].word not in VERBS


def _reach_backwards(terms: Sequence[Term], effects: list[Effect]) -> None:
    effect = Effect.NONE
    is_singular = has_subject = is_list = False
    for at in range(len(terms) - 1, -1, -1):
        term = terms[at]
        if not term.cues.isdisjoint(_AFTER) and not (effect is Effect.NEGATED and _is_past_doubt(terms, at)):
            effect = Effect.NEGATED if Cue.NEGATION_AFTER in term.cues else Effect.HEDGED
            is_singular = has_subject = is_list = False
        elif effect is Effect.NONE:
            continue
        elif not has_subject and not term.findings and term.word in _BEFORE_PREDICATE:
            is_singular = is_singular or term.word in CLASSES["singular_verbs"]
        elif term.word in SEPARATORS:
            item = {earlier.word for earlier in _item(terms, at, -1)}
            is_list = is_list or term.word == "or" or (term.word == "and" and not is_singular)
            joins_adjectives = at > 0 and terms[at - 1].word in _ADJECTIVES and item.isdisjoint(VERBS)
            if not (joins_adjectives or (is_list and item.isdisjoint(_OWN_STATEMENT))):
                effect = Effect.NONE
        elif _ends_scope(term) or term.word == ":" or Cue.STILL_PRESENT in term.cues:
            effect = Effect.NONE
        else:
            has_subject = True
            if effects[at] is not Effect.IGNORED and effects[at] is not Effect.NEGATED:
                effects[at] = effect


def _ignore_past(terms: Sequence[Term], effects: list[Effect]) -> None:
    """Ignore past findings, as in "scars from previous pneumonia" but not "the prior effusion is larger"."""
    words = [term.word for term in terms]
    if _PAST.isdisjoint(words) or not _CURRENT.isdisjoint(words):
        return
    is_past = False
    for at, term in enumerate(terms):
        if is_past and term.findings and effects[at] is Effect.NONE:
            effects[at] = Effect.IGNORED
        is_comparison = at > 0 and words[at - 1] in ("to", "with", "since", "than", "on")
        is_past = (term.word in _PAST and not is_comparison) or (is_past and term.word in MODIFIERS)


def _explain_away(terms: Sequence[Term], effects: list[Effect]) -> list[Term]:
    """Remove a nodule that the sentence attributes to a mimic, and return the updated terms.

    An example is "a rounded opacity, which is a nipple shadow". If the explanation is hedged, the nodule
    becomes uncertain.
    """
    explained, explanation = list(terms), None
    for at in range(len(terms) - 1, -1, -1):
        term = terms[at]
        if term.word in CLASSES["mimics"] and effects[at] is not Effect.NEGATED:
            explanation = effects[at]
        elif term.word == ";" or (term.word in ("a", "an", "there") and terms[at - 1].word == "and"):
            explanation = None
        elif explanation and term.word in ("nodular", "round", "rounded"):
            others = tuple(found for found in term.findings if found[0] != "nodule")
            doubt = (("nodule", UNCERTAIN),) if term.findings and explanation is Effect.HEDGED else ()
            explained[at] = term._replace(findings=others + doubt)
    return explained
