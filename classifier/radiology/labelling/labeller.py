"""Decide for each finding whether a report calls it present, absent or uncertain."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from classifier.labels import ABSENT, COVID19, PNEUMONIA, PRESENT, UNCERTAIN
from classifier.radiology.labelling.cues import CUES, Cue
from classifier.radiology.labelling.language import is_english
from classifier.radiology.labelling.phrases import DENIALS, HINTS, PHRASES, Vocabulary
from classifier.radiology.labelling.ratio import label_from_ratio
from classifier.radiology.labelling.scope import labels_in
from classifier.radiology.labelling.sections import body_of, headings_with
from classifier.radiology.labelling.sentences import Sentence
from classifier.radiology.labelling.subject import Subject, subject_of
from classifier.radiology.labelling.wording import wording_of
from classifier.radiology.labelling.words import CLASSES

# Increase this when a code change can alter a report's labels. Changes to phrase lists are detected
# automatically.
RULES_VERSION = 4
NEVER_ABSENT_BY_SILENCE = (COVID19, "tuberculosis")
# A report that mentions one of these has described the lungs themselves.
LUNG_FINDINGS = (PNEUMONIA, "opacity", "edema", "atelectasis", "nodule")
_STRENGTH = {ABSENT: 0, UNCERTAIN: 1, PRESENT: 2}
_LUNG_WORDS = frozenset({"lung", "lungs", "emphysema", "emphysematous", "lobe", "zone"})
_BARE_NORMALS = (["normal"], ["within", "normal", "limit"], ["wnl"], ["unremarkable"])
_NOT_CHEST = (Subject.OTHER, Subject.PROBABLY_OTHER)


class Mention(NamedTuple):
    """A finding's label, and the character offsets of the sentence that decided it."""

    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Reading:
    mentions: dict[str, Mention]
    """The findings that the text mentions, by code."""
    is_addendum: bool
    """Whether the text is only an addendum, without the original report."""
    labels: dict[str, str]
    """The label of each mentioned finding, plus "absent" for those that the report rules out by omission.

    It is empty unless the text is recognisably an English chest X-ray report.
    """
    wording: str = field(repr=False)
    """The normalised descriptive text, which is the same for copies of a report from different systems."""

    @property
    def mentioned(self) -> dict[str, str]:
        """Return the labels of only the mentioned findings, which are all that an addendum can change."""
        return {code: each.label for code, each in self.mentions.items()}


@dataclass
class _Part:
    """What the original report or one addendum says."""

    mentions: dict[str, Mention] = field(default_factory=dict)
    is_normal: bool = False
    is_incomplete: bool = False
    describes_chest: bool = False
    describes_lungs: bool = False

    @property
    def is_complete(self) -> bool:
        """Return whether the findings that this part omits can be taken as absent."""
        has_lung_finding = any(code in self.mentions for code in LUNG_FINDINGS)
        return not self.is_incomplete or self.is_normal or self.describes_lungs or has_lung_finding

    @property
    def has_content(self) -> bool:
        return bool(self.mentions) or self.is_normal or self.describes_chest


class Labeller:
    """The built-in rules, extended by a site's own phrases for each finding code and each kind of cue."""

    def __init__(
        self, findings: Mapping[str, Sequence[str]] = {}, cues: Mapping[str, Sequence[str]] = {}
    ) -> None:
        self._vocabulary = Vocabulary(findings, cues)
        self._headings = headings_with(cues)
        tables = (PHRASES, HINTS, DENIALS, CUES, CLASSES, findings, cues)
        lists = [
            sorted((str(key), sorted(set(found))) for key, found in table.items() if found)
            for table in tables
        ]
        self.fingerprint = hashlib.sha256(ascii((RULES_VERSION, lists)).encode()).hexdigest()[:32]

    def read(self, text: str) -> Reading:
        body = body_of(text, self._headings)
        original = self._read_part(text, body.original)
        addenda = [self._read_part(text, sentences, is_addendum=True) for sentences in body.addenda]
        is_addendum = bool(addenda) and not original.has_content
        mentions = {code: mention for part in (original, *addenda) for code, mention in part.mentions.items()}
        wording = wording_of(text, body, {each.start for each in mentions.values()})
        if not is_english(body.sentences, self._vocabulary.words):
            return Reading({}, is_addendum, {}, wording)
        _add_implications(mentions)
        mentions = {code: mentions[code] for code in self._vocabulary.codes if code in mentions}
        is_complete = original.is_complete
        if not (original.has_content and (is_complete or mentions)) or subject_of(text, body) in _NOT_CHEST:
            return Reading(mentions, is_addendum, {}, wording)
        labels = {
            code: mentions[code].label if code in mentions else ABSENT
            for code in self._vocabulary.codes
            if code in mentions or (is_complete and code not in NEVER_ABSENT_BY_SILENCE)
        }
        return Reading(mentions, False, labels, wording)

    def _read_part(self, text: str, sentences: list[Sentence], is_addendum: bool = False) -> _Part:
        part, measured = _Part(), None
        labels = [self._labels_in(sentence.words) for sentence in sentences]
        for at, (start, end, words, *_) in enumerate(sentences):
            if at + 1 < len(sentences) and _is_caption(text, sentences[at], labels[at], labels[at + 1]):
                continue
            only_adds = is_addendum and not CLASSES["besides"].isdisjoint(words)
            for code, label in labels[at]:
                if not (only_adds and label == ABSENT):
                    _keep_stronger(part.mentions, code, Mention(label, start, end))
            if by_ratio := label_from_ratio(words):
                measured = Mention(by_ratio, start, end)
            statements = self._vocabulary.statements(words)
            part.is_normal |= Cue.NORMAL in statements or (words in _BARE_NORMALS and len(sentences) <= 2)
            # "No change in the effusion" is about one finding, and not about the whole chest.
            if not labels[at] or "otherwise" in words:
                part.is_incomplete |= Cue.INCOMPLETE in statements or words == ["unchanged"]
            if not CLASSES["observing"].isdisjoint(words):
                part.describes_chest |= not CLASSES["anatomy"].isdisjoint(words)
                part.describes_lungs |= not _LUNG_WORDS.isdisjoint(words)
        if measured:
            part.mentions.setdefault("cardiomegaly", measured)
        return part

    def _labels_in(self, words: list[str]) -> list[tuple[str, str]]:
        terms = self._vocabulary.terms(words)
        return list(labels_in(terms)) if any(term.findings for term in terms) else []


def _is_caption(
    text: str, sentence: Sentence, own: list[tuple[str, str]], following: list[tuple[str, str]]
) -> bool:
    """Return whether a line is only a finding's name, used as a heading for the next sentence."""
    if len(sentence.words) > 2 or not own or text[sentence.end - 1] == ".":
        return False
    is_bare = len(sentence.words) == 1 or sentence.words[0] in ("pleural", "pulmonary")
    return is_bare and any(code == own[0][0] for code, _ in following)


def _keep_stronger(mentions: dict[str, Mention], code: str, mention: Mention) -> None:
    """Store a mention unless an equal or stronger one exists: present beats uncertain, which beats absent.

    The strongest wins because a weaker mention may describe only one lung.
    """
    if code not in mentions or _STRENGTH[mention.label] > _STRENGTH[mentions[code].label]:
        mentions[code] = mention


def _add_implications(mentions: dict[str, Mention]) -> None:
    """Add implied findings: COVID-19 with an opacity implies pneumonia, and pneumonia implies an opacity."""
    covid19, opacity = mentions.get(COVID19), mentions.get("opacity")
    if covid19 and covid19.label != ABSENT and opacity and opacity.label != ABSENT:
        _keep_stronger(mentions, PNEUMONIA, covid19)
    if (pneumonia := mentions.get(PNEUMONIA)) and pneumonia.label != ABSENT:
        _keep_stronger(mentions, "opacity", pneumonia)
