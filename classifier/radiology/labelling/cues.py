"""Cues, which are phrases that change how a finding is interpreted, and their help texts for admins."""

from collections.abc import Mapping
from enum import StrEnum

from classifier.radiology.labelling.words import load


class Cue(StrEnum):
    NEGATION_BEFORE = "negation_before"
    NEGATION_AFTER = "negation_after"
    HEDGE_BEFORE = "hedge_before"
    HEDGE_AFTER = "hedge_after"
    ALTERNATIVE = "alternative"
    STILL_PRESENT = "still_present"
    NEW_CLAUSE = "new_clause"
    NOT_OBSERVED = "not_observed"
    IGNORED_PHRASE = "ignored_phrase"
    NORMAL = "normal"
    INCOMPLETE = "incomplete"
    IGNORED_HEADING = "ignored_heading"
    DETAIL_HEADING = "detail_heading"
    FINDINGS_HEADING = "findings_heading"
    SUMMARY_HEADING = "summary_heading"
    ADDENDUM_HEADING = "addendum_heading"
    ORIGINAL_HEADING = "original_heading"


CUE_HELP: Mapping[Cue, tuple[str, str]] = {
    Cue.NEGATION_BEFORE: (
        "Negation before a finding",
        "The findings that follow are absent, as in “no effusion or pneumothorax”.",
    ),
    Cue.NEGATION_AFTER: (
        "Negation after a finding",
        "The findings that come before are absent, as in “the effusion has resolved”.",
    ),
    Cue.HEDGE_BEFORE: (
        "Hedge before a finding",
        "The findings that follow are uncertain, as in “possible pneumonia”.",
    ),
    Cue.HEDGE_AFTER: (
        "Hedge after a finding",
        "The findings that come before are uncertain, as in “pneumonia cannot be excluded”.",
    ),
    Cue.ALTERNATIVE: (
        "Alternatives",
        "The findings on both sides are uncertain, as in “atelectasis versus pneumonia”.",
    ),
    Cue.STILL_PRESENT: (
        "Not a negation",
        "These phrases look like negations but leave the finding present, as in “no change in the effusion”.",
    ),
    Cue.NEW_CLAUSE: (
        "End of a negation or hedge",
        "A negation or hedge does not reach past these words, as in “no effusion but mild edema”.",
    ),
    Cue.NOT_OBSERVED: (
        "History or advice within a sentence",
        "The findings that follow are ignored, as in “history of pneumonia” or “CT to exclude a nodule”.",
    ),
    Cue.IGNORED_PHRASE: (
        "Ignored phrases",
        "These phrases contain a finding's name but mean something else, such as “pericardial effusion”.",
    ),
    Cue.NORMAL: (
        "Normal reports",
        "One of these phrases is enough for a short text to count as a report, such as “normal chest”.",
    ),
    Cue.INCOMPLETE: (
        "Incomplete reports",
        "If a report says this and does not describe the lungs, the findings that it omits get no label.",
    ),
    Cue.IGNORED_HEADING: (
        "Headings of ignored sections",
        "The section under one of these headings is not read, such as “Clinical history”.",
    ),
    Cue.DETAIL_HEADING: (
        "Headings of technical details",
        "The statement after one of these headings is not read, such as “Comparison”.",
    ),
    Cue.FINDINGS_HEADING: (
        "Headings of the findings",
        "The main text starts here, so an ignored section that comes earlier extends to this heading.",
    ),
    Cue.SUMMARY_HEADING: (
        "Other headings of sections that are read",
        "These headings end an ignored section, such as “Impression”.",
    ),
    Cue.ADDENDUM_HEADING: (
        "Headings of an addendum",
        "What the text under one of these headings says about a finding overrides the original report.",
    ),
    Cue.ORIGINAL_HEADING: (
        "Headings that end an addendum",
        "The original report starts or resumes after one of these headings.",
    ),
}
CUES: Mapping[Cue, tuple[str, ...]] = {Cue(name): tuple(phrases) for name, phrases in load("cues").items()}
HEADINGS = tuple(cue for cue in Cue if cue.endswith("_heading"))
