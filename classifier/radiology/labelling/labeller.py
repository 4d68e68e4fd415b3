"""Decide for each finding whether a report calls it present, absent or uncertain."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from classifier.labels import ABSENT, COVID19, PNEUMONIA, PRESENT, UNCERTAIN
from classifier.radiology.labelling.cues import CUES, Cue
from classifier.radiology.labelling.phrases import DENIALS, HINTS, PHRASES, Vocabulary
from classifier.radiology.labelling.ratio import label_from_ratio
from classifier.radiology.labelling.scope import labels_in
from classifier.radiology.labelling.sections import body_of
from classifier.radiology.labelling.sentences import Sentence
from classifier.radiology.labelling.subject import subject_of
from classifier.radiology.labelling.words import CLASSES, LINKING, MODIFIERS

# Raise this when a change to the code can change a label. A change to a list is noticed without it.
RULES_VERSION = 1
NEVER_ABSENT_BY_SILENCE = (COVID19, "tuberculosis")
# A report that mentions one of these has described the lungs themselves.
LUNG_FINDINGS = (PNEUMONIA, "opacity", "edema", "atelectasis", "nodule")
_STRENGTH = {ABSENT: 0, UNCERTAIN: 1, PRESENT: 2}
_SHARED_WORDS = LINKING | MODIFIERS | CLASSES["finishing"]
LEAST_ENGLISH_SHARE = 0.15


class Mention(NamedTuple):
    """A finding's label, and the character offsets of the sentence that decided it."""

    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Reading:
    mentions: dict[str, Mention]
    """The findings that the text speaks about."""
    is_report: bool
    """Whether the text is recognisably an English chest X-ray report."""
    is_addendum: bool
    """Whether the text is only an addendum, without the original report."""
    labels: dict[str, str]
    """The mentions, and "absent" for the findings that the report rules out by silence."""


@dataclass
class _Part:
    """What the original report or one addendum says."""

    mentions: dict[str, Mention] = field(default_factory=dict)
    is_normal: bool = False
    is_incomplete: bool = False
    describes_chest: bool = False

    @property
    def has_content(self) -> bool:
        return bool(self.mentions) or self.is_normal or self.describes_chest


class Labeller:
    """The built-in rules, extended by a site's own phrases for each finding code and each kind of cue."""

    def __init__(self, findings: Mapping[str, Sequence[str]] = {}, cues: Mapping[str, Sequence[str]] = {}) -> None:
        self._vocabulary = Vocabulary(findings, cues)
        tables = (PHRASES, HINTS, DENIALS, CUES, CLASSES, findings, cues)
        lists = [sorted((str(key), sorted(set(found))) for key, found in table.items() if found) for table in tables]
        self.fingerprint = hashlib.sha256(ascii((RULES_VERSION, lists)).encode()).hexdigest()[:32]

    def read(self, text: str) -> Reading:
        body = body_of(text, self._vocabulary.headings)
        original, *addenda = map(self._read_part, (body.original, *body.addenda))
        is_addendum = bool(addenda) and not original.has_content
        parts = (original, *addenda)
        sentences = [sentence for part in (body.original, *body.addenda) for sentence in part]
        if not self._is_english(sentences):
            return Reading({}, False, is_addendum, {})
        mentions = {code: mention for part in parts for code, mention in part.mentions.items()}
        _add_implications(mentions)
        mentions = {code: mentions[code] for code in self._vocabulary.codes if code in mentions}
        describes_lungs = original.is_normal or any(code in original.mentions for code in LUNG_FINDINGS)
        is_complete = describes_lungs or not original.is_incomplete
        if not original.has_content or not (is_complete or mentions) or subject_of(text) is False:
            return Reading(mentions, False, is_addendum, {})
        labels = {
            code: mentions[code].label if code in mentions else ABSENT
            for code in self._vocabulary.codes
            if code in mentions or (is_complete and code not in NEVER_ABSENT_BY_SILENCE)
        }
        return Reading(mentions, True, False, labels)

    def _read_part(self, sentences: list[Sentence]) -> _Part:
        part, measured = _Part(), None
        for start, end, words, *_ in sentences:
            terms = self._vocabulary.terms(words)
            if any(term.findings for term in terms):
                for code, label in labels_in(terms):
                    _keep_stronger(part.mentions, code, Mention(label, start, end))
            if ("ctr" in words or "cardiothoracic" in words) and (by_ratio := label_from_ratio(words)):
                measured = Mention(by_ratio, start, end)
            statements = self._vocabulary.statements(words)
            part.is_normal |= Cue.NORMAL in statements or (words == ["normal"] and len(sentences) <= 2)
            part.is_incomplete |= Cue.INCOMPLETE in statements or words == ["unchanged"]
            part.describes_chest |= not (
                CLASSES["anatomy"].isdisjoint(words) or CLASSES["observing"].isdisjoint(words)
            )
        if measured:
            part.mentions.setdefault("cardiomegaly", measured)
        return part

    def _is_english(self, sentences: list[Sentence]) -> bool:
        words = [word for sentence in sentences for word in sentence.words if len(word) > 1 and word.isalpha()]
        english = sum(map(CLASSES["english"].__contains__, words))
        foreign = sum(map(CLASSES["foreign"].__contains__, words))
        if foreign and 3 * foreign >= english:
            return False
        if english >= LEAST_ENGLISH_SHARE * len(words):
            return True
        # "No pneumothorax" has no word that is only English, and no word that is not.
        known = sum(word in _SHARED_WORDS or word in self._vocabulary.words for word in words)
        return known > 0.7 * len(words)


def _keep_stronger(mentions: dict[str, Mention], code: str, mention: Mention) -> None:
    """Let present outweigh uncertain and uncertain outweigh absent, since each can describe one side only."""
    if code not in mentions or _STRENGTH[mention.label] > _STRENGTH[mentions[code].label]:
        mentions[code] = mention


def _add_implications(mentions: dict[str, Mention]) -> None:
    """Count COVID-19 with a change in the lungs as pneumonia, and pneumonia as an opacity."""
    covid19, opacity = mentions.get(COVID19), mentions.get("opacity")
    if covid19 and covid19.label != ABSENT and opacity and opacity.label != ABSENT:
        _keep_stronger(mentions, PNEUMONIA, covid19)
    if (pneumonia := mentions.get(PNEUMONIA)) and pneumonia.label != ABSENT:
        _keep_stronger(mentions, "opacity", pneumonia)
