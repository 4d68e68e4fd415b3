"""Finds the statements about findings in an algorithm's structured report.

Products place a finding's qualifiers either below it or beside it in a measurement group, and some have no
Finding item at all. Whatever may be a negation but is not understood becomes a failure, and never a presence.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from more_itertools import first, split_before

from classifier.dicomnet import presence
from classifier.dicomnet.structured_reports import Code, Item, code_of
from classifier.dicomnet.vendor_results import Said, Statement, concept, standard_key
from classifier.identifiers import words
from classifier.imaging.dicom import tags

UNCLEAR = "The report does not say clearly whether it is present."
ALGORITHM_FAILED = "The product reported that its algorithm failed."
SOME_FAILED = "The product reported that some of its algorithms failed."
NO_NUMBER = "The product gave no number for it."
FREE_TEXT = "The report describes a finding in free text, which is not read."


@dataclass(frozen=True)
class Role:
    """A purpose that an item can have, known by its name's code or, for private codes, by its meaning."""

    keys: str
    pattern: str

    def fits(self, item: Item) -> bool:
        return standard_key(item.name.scheme, item.name.value) in self.keys.split() or bool(
            re.fullmatch(self.pattern, " ".join(words(item.name.meaning)))
        )


_FINDING = Role(
    "DCM:121071 DCM:111059 DCM:111015 SCT:404684003 SCT:373573001 SCT:373572006 SCT:246090004",
    r"(clinical |imaging |single image |associated )?finding( present| absent)?",
)
_DENIAL = Role("SCT:373572006", r"(.* )?(absent|absence|negatives?|negated|negation|excluded)( .*)?")
_SUBTYPE = Role("DCM:112023 DCM:112024", r"(single image finding|composite feature) modifier")
_TRACKING = Role("DCM:112039", r"tracking identifier")
_PRESENCE = Role(
    "SCT:408729009 SCT:246103008 SCT:705057003 RADLEX:RID29",
    r"|(.* )?(presence|present|existence|certainty|detected|finding context|result|assessment)( .*)?",
)
_RENDERING = Role("DCM:111056", r"rendering intent")
_CONFIDENCE = Role("DCM:111012 RADLEX:RID29", r"(.* )?(certainty|confidence)( .*)?")
_SCORE = Role("DCM:111047", r"(.* )?(score|probability|likelihood)( .*)?")
_SUMMARY = Role("DCM:111017", r"cad processing and findings summary")
_OUTCOME = Role("DCM:111064 DCM:111065", r"summary of (detections|analyses)")
_FAILURES = Role("DCM:111025 DCM:111024", r"failed (detections|analyses)")
_PERFORMED = Role("DCM:111022 DCM:111004", r"(detection|analysis) performed")
# These describe the report, the images or an earlier study, and not what was found now.
_BACKGROUND = Role(
    "DCM:111028 DCM:121058 DCM:121049 DCM:121060 DCM:121109 DCM:111549 DCM:121106 DCM:111071 SCT:363698007",
    r"(.* )?(image library|language|procedure(?!.* (findings|results))|disclaimer|title|modality|date|time|"
    r"history|indications?|prior|"
    r"previous|comment|identifier|uid|threshold|operating point|cut ?off|version|algorithm name|site|"
    r"laterality|intended use)( .*)?",
)
# A Chest CAD SR also reports anatomy, image quality and selected regions as findings.
_NOT_LESIONS = {"DCM:112005", "DCM:111101", "DCM:111099", "DCM:111102"}
_NOT_FOR_PRESENTATION, _PRESENTATION_OPTIONAL = "111152", "111151"
_FAILURE_CODES = {
    **dict.fromkeys(("111245", "111224", "111225"), ALGORITHM_FAILED),
    **dict.fromkeys(("111243", "111244", "111223"), SOME_FAILED),
}
_NO_UNIT = re.compile(r"|1|%|\{.*\}|\[arb'U\]|percent|no units?", re.IGNORECASE)
_SERIAL_NUMBER = re.compile(r"(?<![a-z])(slice|no|nr)\b\W*\d+|(?<!covid)(?<!covid[ _-])(?<!\d)\d+", re.I)
_MOST_WORDS = 8
# This bounds the work on items that several findings share, which would otherwise be quadratic.
_MOST_SHARED = 500
# These may answer another question than presence, as in "Calcified: No".
_NOT_TELLING = [[word] for word in ("yes", "no", "true", "false", "none", "normal", "unknown")]


@dataclass(frozen=True)
class Found:
    statement: Statement
    evidence: Sequence[Item]
    """The items in or below which its images are referenced."""


class Findings:
    """The statements of one report, and why its silence about other findings cannot be trusted."""

    def __init__(self, root: Item) -> None:
        content = list(root.walk())
        self.has_summary = any(map(_SUMMARY.fits, content))
        self.has_text = False
        self.failure = _failure_in(content)
        self.found = list(self._in_container(root, False))

    def _in_container(self, container: Item, is_denied: bool) -> Iterator[Found]:
        children = [each for each in container.children if _TRACKING.fits(each) or not _BACKGROUND.fits(each)]
        tracked = first((_without_serial(each.text) for each in children if _TRACKING.fits(each)), "")
        findings = [each for each in children if _FINDING.fits(each) and each.text]
        nested = {each for each in children if each.kind == "CONTAINER" or _is_about_the_run(each)}
        nested -= set(findings)
        rest = [each for each in children if each not in nested and not _TRACKING.fits(each)]
        if findings:
            yield from self._of_findings(set(findings), rest, tracked, is_denied)
        elif _FINDING.fits(container) or (tracked and not any(map(_has_own_subject, rest))):
            if not any(_FINDING.fits(each) for each in nested):
                yield from self._of_finding(container, Code(tracked, "", ""), rest, rest, is_denied)
        else:
            yield from self._of_questions(rest, rest, container)
        for each in children:
            if each not in nested:
                continue
            if _PERFORMED.fits(each):
                yield from _of_attempt(each, _FAILURES.fits(container))
            elif _FINDING.fits(each) and tracked and not any(map(_FINDING.fits, each.children)):
                if self._can_share(rest, len(nested)):
                    name = Code(tracked, "", "")
                    yield from self._of_finding(each, name, each.children + rest, [each, *rest], is_denied)
            else:
                yield from self._in_container(each, is_denied or _DENIAL.fits(each))

    def _can_share(self, qualifiers: list[Item], findings: int) -> bool:
        """Return whether these qualifiers are few enough to be read for each finding, or note a failure."""
        if is_too_many := findings * len(qualifiers) > _MOST_SHARED:
            self.failure = self.failure or UNCLEAR
        return not is_too_many

    def _of_findings(
        self, findings: set[Item], content: list[Item], tracked: str, is_denied: bool
    ) -> Iterator[Found]:
        """Read Finding items, each with the items that follow it and those that precede them all."""
        runs = list(split_before(content, findings.__contains__))
        common = [] if runs[0][0] in findings else runs.pop(0)
        # What follows only the last of several findings may be meant for all of them.
        is_trailing = len(runs) > 1 and all(len(run) == 1 for run in runs[:-1])
        trailing = runs[-1][1:] if is_trailing else []
        if not self._can_share(common + trailing, len(runs)):
            return
        is_in_doubt = any(_answer_of(each) == Said.ABSENT for each in trailing)
        for finding, *following in runs:
            own = finding.children + following + common
            subject = first((each.code for each in own if _SUBTYPE.fits(each)), _value_of(finding))
            if standard_key(finding.code.scheme, finding.code.value) in _NOT_LESIONS:
                continue
            if presence.answer_in(subject) and tracked:
                subject, own = Code(tracked, "", ""), [replace(finding, name=Code("", "", "")), *own]
            evidence = [finding, *(following or trailing), *common]
            for found in self._of_finding(finding, subject, own, evidence, is_denied):
                if is_in_doubt and not following and found.statement.said != Said.ABSENT:
                    yield Found(Statement(found.statement.concept, Said.FAILED, note=UNCLEAR), evidence)
                else:
                    yield found

    def _of_finding(
        self, finding: Item, subject: Code, qualifiers: list[Item], evidence: list[Item], is_denied: bool
    ) -> Iterator[Found]:
        intent = first((each.code.value for each in qualifiers if _RENDERING.fits(each)), "")
        name, in_name, number = presence.split(subject.meaning)
        if intent == _NOT_FOR_PRESENTATION:  # It is below the product's own operating point.
            return
        is_standard = standard_key(subject.scheme, subject.value)
        if not is_standard and (not name or len(name.split()) > _MOST_WORDS):
            self.has_text, self.failure = True, self.failure or FREE_TEXT
            return
        about = concept(name, subject.scheme, subject.value)
        answers = {_stated_by(each, about.key) for each in qualifiers if not _BACKGROUND.fits(each)}
        answers |= {in_name, Said.SUSPECTED if intent == _PRESENTATION_OPTIONAL else None}
        if is_denied or _DENIAL.fits(finding):
            # "Yes" on an absent finding confirms its absence.
            answers = {Said.ABSENT}
        elif not in_name and presence.has_negation(name) and not re.match(r"(?i)non-?|free (air|gas)", name):
            answers.add(Said.FAILED)
        said = _settled(answers)
        scores = [each for each in qualifiers if _is_score(each)]
        # The confidence in an absent finding may be that of its absence, so it cannot rank the image.
        usable = [each for each in scores if said != Said.ABSENT or not _CONFIDENCE.fits(each)]
        score = first(sorted(usable, key=_CONFIDENCE.fits), None)
        number = _number_of(score) if score else number
        if said is None:
            # Some products list every finding with its probability, however low that is.
            is_listed = score and _CONFIDENCE.fits(score) and self.has_summary
            said = Said.ONLY_A_NUMBER if number and not is_listed else Said.PRESENT
            said = Said.FAILED if score and not number else said
        yield Found(_statement(Statement(about, said), number), evidence)
        others = [each for each in qualifiers if each.relationship == "CONTAINS" and each not in scores]
        yield from self._of_questions(filter(_is_coded_question, others), evidence, None)

    def _of_questions(
        self, content: Iterator[Item] | list[Item], evidence: list[Item], container: Item | None
    ) -> Iterator[Found]:
        """Read items whose name is the finding and whose value is the answer, as in `Effusion: No`."""
        images = [each for each in evidence if each.kind in ("IMAGE", "COMPOSITE", "SCOORD")][:_MOST_SHARED]
        content = [each for each in content if each.relationship == "CONTAINS" or _is_qualifier(each)]
        if container and container.relationship and (own := list(filter(_is_qualifier, content))):
            # The container's own name is the finding.
            is_named = not re.search(r"(?i)group|measurements|findings|evaluations", container.name.meaning)
            if is_named:
                yield from self._of_finding(container, container.name, own, images, False)
                content = [each for each in content if not _is_qualifier(each)]
        for item in content:
            about = concept(item.name.meaning, item.name.scheme, item.name.value)
            if item.relationship != "CONTAINS" or not about.name:
                continue
            said, number = _answer_of(item), _number_of(item)
            below = first((_number_of(each) for each in item.children if _SCORE.fits(each)), None)
            if said or number:
                statement = _statement(Statement(about, said or Said.ONLY_A_NUMBER), number or below)
                yield Found(statement, [item, *images])
            elif item.kind == "NUM" and not tags.values(item.dataset, "MeasuredValueSequence"):
                yield Found(Statement(about, Said.FAILED, note=NO_NUMBER), [item, *images])
            elif item.kind == "CODE" and not _DENIAL.fits(item):
                # An answer such as "Left" or "Large" is a concept of its own, which an admin can map.
                yield Found(Statement(about, Said.FAILED, note=UNCLEAR), [item, *images])
                if not presence.has_negation(item.text):
                    whole = concept(f"{about.name}: {_without_serial(item.text)}")
                    yield Found(Statement(whole, Said.PRESENT), [item, *images])
            elif item.kind == "TEXT":
                self.has_text = True


def _failure_in(content: Sequence[Item]) -> str:
    reasons = {_FAILURE_CODES.get(each.code.value) for each in content if _SUMMARY.fits(each)} - {None}
    for item in content:
        if _FAILURES.fits(item) or (_OUTCOME.fits(item) and item.code.value in ("111223", "111224")):
            reasons.add(SOME_FAILED)
        elif _SUMMARY.fits(item) and re.search(r"(?i)fail|error|reject|no algorithms? succ", item.text):
            reasons.add(ALGORITHM_FAILED)
    return first((each for each in (ALGORITHM_FAILED, SOME_FAILED) if each in reasons), "")


def _of_attempt(item: Item, has_failed: bool) -> Iterator[Found]:
    """Read an entry of the list of what the product looked for."""
    if standard_key(item.code.scheme, item.code.value):
        about = concept(item.code.meaning, item.code.scheme, item.code.value)
        failure = Statement(about, Said.FAILED, note=ALGORITHM_FAILED)
        yield Found(failure if has_failed else Statement(about, Said.UNMENTIONED), [item])


def _is_about_the_run(item: Item) -> bool:
    return any(role.fits(item) for role in (_SUMMARY, _OUTCOME, _PERFORMED))


def _value_of(item: Item) -> Code:
    return item.code._replace(meaning=item.text)


def _is_qualifier(item: Item) -> bool:
    """Return whether the item's name only makes sense together with a finding's, as `Probability` does."""
    generic = r"(finding )?(score|probability|likelihood|confidence|certainty|presence|present|result)( \w+)?"
    name = " ".join(words(item.name.meaning))
    return bool(re.fullmatch(f"{generic}|(confidence|certainty|probability) (of finding|score)", name))


def _is_coded_question(item: Item) -> bool:
    is_standard = standard_key(item.name.scheme, item.name.value)
    return bool(is_standard and _answer_of(item)) and not (_PRESENCE.fits(item) or _DENIAL.fits(item))


def _has_own_subject(item: Item) -> bool:
    """Return whether an item of a group without a Finding says what it is about."""
    is_answer = item.relationship == "CONTAINS" and (_answer_of(item) or _is_score(item))
    is_generic = _is_qualifier(item) or _PRESENCE.fits(item) or _DENIAL.fits(item) or _CONFIDENCE.fits(item)
    is_coded = item.kind == "NUM" and item.name.scheme in ("SCT", "SRT", "RADLEX") and _number_of(item)
    return bool(is_answer or is_coded) and not is_generic


def _answer_of(item: Item) -> Said | None:
    """Return an item's value as an answer. Under a name such as `Negated`, yes means absent."""
    said = presence.answer_in(_value_of(item))
    if said in (Said.PRESENT, Said.ABSENT) and _DENIAL.fits(item):
        is_plain_no = words(item.text) in (["no"], ["false"])
        return Said.PRESENT if is_plain_no else Said.ABSENT
    return said


def _stated_by(qualifier: Item, key: str) -> Said | None:
    """Return what a qualifier says about the presence of its finding, if anything."""
    if qualifier.kind not in ("CODE", "TEXT") or _RENDERING.fits(qualifier) or _number_of(qualifier):
        return None
    said, name = _answer_of(qualifier), qualifier.name
    is_negative = said == Said.ABSENT or presence.has_negation(qualifier.text)
    repeats_the_finding = concept(name.meaning, name.scheme, name.value).key == key
    if _PRESENCE.fits(qualifier) or _DENIAL.fits(qualifier) or repeats_the_finding:
        is_a_grade = re.fullmatch(r"(?i)(very )?(high|medium|moderate)", qualifier.text)
        return said or (None if is_a_grade else Said.FAILED)
    if qualifier.relationship == "HAS CONCEPT MOD" and said and words(qualifier.text) not in _NOT_TELLING:
        return said
    is_of_something_else = _is_coded_question(qualifier) and qualifier.relationship == "CONTAINS"
    return Said.FAILED if is_negative and not is_of_something_else else None


def _settled(answers: set[Said | None]) -> Said | None:
    """Return what several qualifiers add up to."""
    if Said.ABSENT in answers:
        return Said.FAILED if Said.PRESENT in answers else Said.ABSENT
    return first((each for each in (Said.FAILED, Said.SUSPECTED, Said.PRESENT) if each in answers), None)


def _is_score(item: Item) -> bool:
    is_numeric = item.kind == "NUM" or _number_of(item)
    return bool(is_numeric) and (_CONFIDENCE.fits(item) or _SCORE.fits(item)) and not _BACKGROUND.fits(item)


def _number_of(item: Item) -> tuple[float, str] | None:
    """Return an item's number, unless it is a physical measurement, and what it says about the scale."""
    if item.kind != "NUM":
        return presence.number_in(item.text)
    measured = tags.item(item.dataset, "MeasuredValueSequence")
    unit = code_of(measured, "MeasurementUnitsCodeSequence")
    numbers = tags.numbers(measured, "NumericValue")
    if not numbers or not _NO_UNIT.fullmatch(unit.value):
        return None
    scale = first((each.text for each in item.children if each.kind == "TEXT"), "")
    return numbers[0], scale or ("" if unit.value in ("1", "{1}") else unit.meaning)


def _statement(statement: Statement, number: tuple[float, str] | None) -> Statement:
    if statement.said == Said.FAILED:
        return replace(statement, note=UNCLEAR)
    return replace(statement, number=number[0], note=number[1]) if number else statement


def _without_serial(identifier: str) -> str:
    """Return the name in a tracking identifier, such as `Nodule` in `Nodule, Slice: 247`."""
    return " ".join(re.sub(r"[^\w/-]|_", " ", _SERIAL_NUMBER.sub(" ", identifier)).split()).strip(" /-")
