"""Decide for each finding whether a report calls it present, absent or uncertain."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from classifier.labels import ABSENT, PRESENT, UNCERTAIN
from classifier.radiology.labelling.cues import Cue

RULES_VERSION = 0
NOTATION = "A phrase matches whole words, in upper or lower case."
PHRASES: Mapping[str, tuple[str, ...]] = {
    "pneumonia": ("pneumonia", "consolidation", "infiltrate"),
    "covid19": ("covid",),
    "opacity": ("opacity", "pneumonia", "consolidation", "infiltrate"),
    "effusion": ("effusion",),
    "pneumothorax": ("pneumothorax",),
    "nodule": ("nodule", "mass"),
    "cardiomegaly": ("cardiomegaly",),
    "edema": ("edema", "oedema"),
    "atelectasis": ("atelectasis",),
    "tuberculosis": ("tuberculosis",),
}
CUES: Mapping[Cue, tuple[str, ...]] = dict.fromkeys(Cue, ())


class Mention(NamedTuple):
    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Reading:
    mentions: dict[str, Mention]
    is_report: bool
    is_addendum: bool
    labels: dict[str, str]


class Labeller:
    def __init__(
        self, findings: Mapping[str, Sequence[str]] = {}, cues: Mapping[str, Sequence[str]] = {}
    ) -> None:
        phrases = {code: (*PHRASES.get(code, ()), *findings.get(code, ())) for code in (*PHRASES, *findings)}
        self._phrases = {code: found for code, found in phrases.items() if found}
        self.fingerprint = hashlib.sha256(ascii((self._phrases, cues)).encode()).hexdigest()[:32]

    def read(self, text: str) -> Reading:
        mentions = {}
        for sentence in re.finditer(r"[^.\s][^.]*\.?", text):
            words = sentence[0].lower()
            label = ABSENT if re.search(r"\bno\b", words) else UNCERTAIN if "possibl" in words else PRESENT
            for code, phrases in self._phrases.items():
                if any(phrase.lower() in words for phrase in phrases):
                    mentions[code] = Mention(label, *sentence.span())
        is_report = bool(mentions or re.search(r"(?i)lungs|normal chest|cardiopulmonary", text))
        labels = {code: ABSENT for code in self._phrases if code not in ("covid19", "tuberculosis")}
        labels |= {code: mention.label for code, mention in mentions.items()}
        return Reading(mentions, is_report, text.lower().startswith("addendum"), labels if is_report else {})
