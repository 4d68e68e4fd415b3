"""Find the phrases of findings and cues among the words of a sentence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from classifier.labels import ABSENT, PRESENT, UNCERTAIN
from classifier.radiology.labelling.cues import CUES, HEADINGS, Cue
from classifier.radiology.labelling.words import (
    CONJUNCTIONS,
    LINKING,
    PREPOSITIONS,
    PUNCTUATION,
    load,
    words_of,
)

NOTATION = (
    "In the built-in phrases, “|” separates alternative words and “...” stands for linking words such as "
    "“is mildly”, while phrases that you add are matched as typed, apart from capitals, plurals and the "
    "common British spellings."
)
GAP = "..."
LONGEST_GAP = 10
LONGEST_PHRASE = 30

_TABLES = {
    name: {code: tuple(phrases) for code, phrases in table.items()}
    for name, table in load("findings").items()
}
PHRASES: Mapping[str, tuple[str, ...]] = _TABLES["names"]
HINTS: Mapping[str, tuple[str, ...]] = _TABLES["hints"]
DENIALS: Mapping[str, tuple[str, ...]] = _TABLES["denials"]
_ENDS_STATEMENT = PUNCTUATION | PREPOSITIONS | CONJUNCTIONS
_SUBJECTS = frozenset({"the", "there", "lungs", "unchanged", "stable", "globular", "mediastinum"})
_NO_CUES: frozenset[Cue] = frozenset()


class Term(NamedTuple):
    """A known phrase, or a single word that is not part of one."""

    word: str
    """The first word."""
    cues: frozenset[Cue] = _NO_CUES
    findings: tuple[tuple[str, str], ...] = ()
    """Each finding's code, and the label that the phrase gives it when nothing negates or hedges it."""


# Most words belong to no phrase, and caching their terms is faster than building them each time.
_plain_term = lru_cache(maxsize=20_000)(Term)


@dataclass(slots=True)
class Node:
    """A node in a trie of phrases, with one branch for each word that can come next."""

    branches: dict[str, "Node"] = field(default_factory=dict)
    cues: frozenset[Cue] = _NO_CUES
    findings: tuple[tuple[str, str], ...] = ()

    def grow(self, words: Iterable[str]) -> "Node":
        node = self
        for word in words:
            node = node.branches.get(word) or node.branches.setdefault(word, Node())
        return node


class Match(NamedTuple):
    node: Node
    end: int
    gap: range


def spellings(phrase: str) -> Iterator[list[str]]:
    """Yield every sequence of words that a built-in phrase stands for."""
    choices = [[[GAP]] if part == GAP else list(map(words_of, part.split("|"))) for part in phrase.split()]
    for choice in product(*choices):
        yield [word for words in choice for word in words]


def typed(phrases: Iterable[str]) -> list[list[str]]:
    """Return the words of each added phrase, leaving out those that have no letters or are too long."""
    return [
        words
        for words in map(words_of, phrases)
        if len(words) <= LONGEST_PHRASE and any(map(str.isalpha, words))
    ]


def _longest(node: Node, words: Sequence[str], at: int, gap: range = range(0)) -> Match | None:
    """Return the longest phrase match that continues from this trie node at `words[at]`, or None."""
    best = None
    while True:
        if (node.cues or node.findings) and (best is None or at >= best.end):
            best = Match(node, at, gap)
        if after_gap := node.branches.get(GAP):
            for end in range(at, min(at + LONGEST_GAP + 1, len(words))):
                if branch := after_gap.branches.get(words[end]):
                    match = _longest(branch, words, end + 1, range(at, end))
                    if match and (best is None or match.end > best.end) and _holds(match, words):
                        best = match
                        break
                if words[end] not in LINKING:
                    break
        if at == len(words) or not (following := node.branches.get(words[at])):
            return best
        node, at = following, at + 1


def _holds(match: Match, words: Sequence[str]) -> bool:
    """Return whether the two ends of a phrase with a gap belong together."""
    between = words[match.gap.start : match.gap.stop]
    if not match.node.findings:
        return PUNCTUATION.isdisjoint(between) and (Cue.NORMAL in match.node.cues or "and" not in between)
    if match.node.findings[0][1] == ABSENT:
        # "The lungs are clear of consolidation" is a negation of what follows.
        is_qualified = match.end < len(words) and words[match.end] in ("of", "from", "or", "to")
        return not (is_qualified or "not" in between or "otherwise" in between)
    # In "the heart is stable, enlarged hila", the last word belongs to the next noun.
    rest = words[match.end : match.end + 2]
    is_last = not rest or (rest[0] in _ENDS_STATEMENT and (rest[0] != "and" or rest[-1] in _SUBJECTS))
    return is_last or ("," not in between and "and" not in between)


class Vocabulary:
    """The built-in phrases and a site's additions, arranged for matching."""

    def __init__(self, findings: Mapping[str, Sequence[str]], cues: Mapping[str, Sequence[str]]) -> None:
        # Whole-report statements and a site's added findings have separate tries, so that their matches can
        # overlap with those of other phrases.
        self._main, self._statements, self._added = Node(), Node(), Node()
        for label, table in ((PRESENT, PHRASES), (UNCERTAIN, HINTS), (ABSENT, DENIALS)):
            for code, phrases in table.items():
                for words in (words for phrase in phrases for words in spellings(phrase)):
                    node = self._main.grow(words)
                    node.findings += ((code, label),)
                    if words[-1] == "opacity" and code != "opacity":
                        node.findings += (("opacity", label),)
        for cue in Cue:
            for words in (words for phrase in CUES[cue] for words in spellings(phrase)):
                self._add_cue(cue, words)
        self.words = set(self._main.branches)
        for cue in Cue:
            for words in typed(cues.get(cue, ())):
                self._add_cue(cue, words, replaces=True)
                self.words.update(words)
        added = {code: typed(phrases) for code, phrases in findings.items()}
        for code, sequences in added.items():
            for words in sequences:
                self._added.grow(words).findings += ((code, PRESENT),)
                self.words.update(words)
        self.codes = (*PHRASES, *(code for code in added if added[code] and code not in PHRASES))

    def _add_cue(self, cue: Cue, words: list[str], replaces: bool = False) -> None:
        if cue in HEADINGS:
            return
        node = (self._statements if cue in (Cue.NORMAL, Cue.INCOMPLETE) else self._main).grow(words)
        if replaces and cue in (Cue.IGNORED_PHRASE, Cue.STILL_PRESENT):
            node.cues, node.findings = _NO_CUES, ()
        node.cues |= {cue}

    def statements(self, words: Sequence[str]) -> set[Cue]:
        """Return which of `Cue.NORMAL` and `Cue.INCOMPLETE` the sentence contains."""
        found: set[Cue] = set()
        starts = self._statements.branches
        for at, word in enumerate(words):
            if word in starts and (match := _longest(starts[word], words, at + 1)):
                found |= match.node.cues
        return found

    def terms(self, words: Sequence[str]) -> list[Term]:
        """Return a sentence as a series of terms, taking the longest phrase at each place."""
        terms: list[Term] = []
        spans: list[range] = []
        starts, at = self._main.branches, 0
        while at < len(words):
            word = words[at]
            if word in starts and (match := _longest(starts[word], words, at + 1)):
                node, end, gap = match
                if gap and node.findings:
                    # A cue in the gap applies to the finding, as in "the heart is not enlarged".
                    inner = [Term(word), *self._gap_terms(words[gap.start : gap.stop])]
                    terms += inner
                    spans += [range(0)] * len(inner)
                terms.append(Term(word, node.cues, node.findings))
            else:
                end = at + 1
                terms.append(_plain_term(word))
            spans.append(range(at, end))
            at = end
        if not self._added.branches.keys().isdisjoint(words):
            self._mark_added(words, terms, spans)
        return terms

    def _gap_terms(self, words: Sequence[str]) -> Iterator[Term]:
        for word in words:
            node = self._main.branches.get(word)
            if node and node.cues and not node.findings:
                yield Term(word, node.cues - {Cue.HEDGE_AFTER, Cue.NEGATION_AFTER})

    def _mark_added(self, words: Sequence[str], terms: list[Term], spans: list[range]) -> None:
        """Attach each finding that matches a site's added phrase to the term in which that phrase ends."""
        owners = [index for index, span in enumerate(spans) for _ in span]
        for start in range(len(words)):
            node = self._added
            for last in range(start, len(words)):
                if not (branch := node.branches.get(words[last])):
                    break
                node, owner = branch, owners[last]
                is_within_longer = owners[start] == owner and len(spans[owner]) > last + 1 - start
                if not node.findings or (is_within_longer and Cue.IGNORED_PHRASE in terms[owner].cues):
                    continue
                # A cue that is part of the phrase, as in "absent lung markings", does not act on it.
                for index in range(owners[start], owner + 1):
                    if spans[index].start >= start and spans[index].stop <= last + 1:
                        terms[index] = terms[index]._replace(cues=terms[index].cues & {Cue.IGNORED_PHRASE})
                terms[owner] = terms[owner]._replace(findings=terms[owner].findings + node.findings)
