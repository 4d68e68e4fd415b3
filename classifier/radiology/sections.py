"""Joins the parts of a structured report into one text, with the headings that the labeller knows."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from classifier.radiology.incoming import ReportStatus

FINDINGS, IMPRESSION, ADDENDUM = "Findings", "Impression", "Addendum"
HISTORY, COMPARISON, TECHNIQUE, RECOMMENDATION = "History", "Comparison", "Technique", "Recommendation"
BACKGROUND = (HISTORY, COMPARISON, TECHNIQUE, RECOMMENDATION)

# Patterns for the names and codes of each section: English words, HL7 OBX-3 suffixes, LOINC and DICOM codes.
_NAMES = {
    ADDENDUM: r"adt|adn|add|addend(um|a)( \d+)?|55107 7|121078",
    IMPRESSION: r"imp|impressions?|conclusions?|opinion|19005 8|55110 1|12107[2367]",
    FINDINGS: r"gdt|find|findings?|59776 5|18782 3|12107[01]",
    HISTORY: (
        r"his|hist|hx|ind|rfs|rfe|(past |medical )?history( general| of present illness)?|reason( for .*)?"
        r"|indications?( for .*)?|clinical( (information|details|data|question|notes?))?|request"
        r"|(admitting|referring|order|provisional) diagnosis|symptoms"
        r"|11329 0|55752 0|59768 2|18785 6|55115 0|121060|121109|121062"
    ),
    COMPARISON: r"comparisons?|prior( imaging)?( procedure)? descriptions?|18834 2|55114 3|121066",
    TECHNIQUE: (
        r"tcm|technique|tech(nologist|nician)? (comments?|notes?)|(current )?(procedure )?descriptions? of .*"
        r"|(current )?(imaging )?procedure descriptions?|55111 9|12106[45]"
    ),
    RECOMMENDATION: r"rec|recommendations?|follow up|18783 1|12107[45]",
}
_LONGEST_ANSWER = 20
_QUALIFIERS = r"((radiology|imaging|study|report|procedure|clinical|patient|relevant|exam) ){0,3}"
_PATTERNS = {heading: re.compile(f"{_QUALIFIERS}({names})") for heading, names in _NAMES.items()}


class Section(NamedTuple):
    heading: str
    text: str


def heading_for(*names: str) -> str:
    """Return the standard heading for the first of these names or codes that has one, or an empty string."""
    for name in names:
        words = " ".join(re.findall(r"[a-z0-9]+", name[:80].lower()))
        for heading, pattern in _PATTERNS.items():
            if pattern.fullmatch(words):
                return heading
    return ""


def joined(sections: Iterable[Section]) -> str:
    """Join the sections into one text.

    A section without a heading is put under "Findings" if it would otherwise continue another section.
    """
    parts, current = [], ""
    for heading, text in sections:
        if text.strip():
            heading = heading or (current and FINDINGS)
            # Omit "Findings:" at the start of a report, where it would hide an "Addendum:" that opens the
            # text.
            is_implied = heading == (current or FINDINGS) or text.lower().startswith(f"{heading.lower()}:")
            parts.append(text if is_implied or not heading else f"{heading}:\n{text}")
            current = heading
    return "\n\n".join(parts)


def is_short_answer(text: str) -> bool:
    """Return whether a part's text is short enough to need the part's name for context, like "None seen"."""
    return len(text.split(maxsplit=_LONGEST_ANSWER)) <= _LONGEST_ANSWER


def with_addenda(status: ReportStatus, sections: Iterable[Section]) -> ReportStatus:
    """Return ADDENDUM if the text is only an addendum, CORRECTED if it includes one, or else `status`."""
    headings = {each.heading for each in sections} - set(BACKGROUND)
    if ADDENDUM not in headings:
        return status
    return ReportStatus.ADDENDUM if headings == {ADDENDUM} else ReportStatus.CORRECTED
