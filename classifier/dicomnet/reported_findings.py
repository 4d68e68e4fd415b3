"""Extracts the statements about findings from an algorithm's structured report.

Products put a finding's qualifiers either below it or beside it in a measurement group, and some have no
Finding item at all. Anything that may be a negation but is not understood is recorded as a failure, and never
as a positive finding.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from more_itertools import first, split_before

from classifier.dicomnet import presence, qualifiers, roles
from classifier.dicomnet.structured_reports import Code, Item
from classifier.imaging.dicom import tags
from classifier.vendor_results import Said, Statement, concept, standard_key

UNCLEAR = "The report does not say clearly whether it is present."
ALGORITHM_FAILED = "The product reported that its algorithm failed."
SOME_FAILED = "The product reported that some of its algorithms failed."
NO_NUMBER = "The product gave no number for it."
FREE_TEXT = "The report describes a finding in free text, which is not read."

# A Chest CAD SR also reports anatomy, image quality and selected regions as findings.
_NOT_LESIONS = {"DCM:112005", "DCM:111101", "DCM:111099", "DCM:111102"}
_NOT_FOR_PRESENTATION, _PRESENTATION_OPTIONAL = "111152", "111151"
_FOUND = "111242"  # All algorithms succeeded, with findings.
_FAILURE_CODES = {
    **dict.fromkeys(("111245", "111224", "111225"), ALGORITHM_FAILED),
    **dict.fromkeys(("111243", "111244", "111223"), SOME_FAILED),
}
_FAILURE_WORDS = re.compile(
    r"\b(failed|(?<!heart )(?<!cardiac )failure|(?<!no )(?<!without )errors?|rejected|unsupported|"
    r"not (processed|analy[sz]ed|supported)|no algorithms? succ\w+)\b",
    re.IGNORECASE,
)
_SERIAL_NUMBER = re.compile(r"(?<![a-z])(slice|no|nr)\b\W*\d+|(?<!covid)(?<!covid[ _-])(?<!\d)\d+", re.I)
_MOST_WORDS = 8
# This bounds the work on items that several findings share, which would otherwise be quadratic.
_MOST_SHARED = 500


@dataclass(frozen=True)
class Found:
    statement: Statement
    evidence: Sequence[Item]
    """The content items to search, with their descendants, for the images that the statement refers to."""


class Findings:
    """The statements in one report.

    If `failure` is set, it says why a finding that the report does not mention cannot be assumed to be
    absent.
    """

    def __init__(self, root: Item) -> None:
        content = list(root.walk())
        self.has_summary = any(map(roles.SUMMARY.fits, content))
        self.claims_findings = any(roles.SUMMARY.fits(each) and each.code.value == _FOUND for each in content)
        self.has_text = False
        self.failure = _failure_in(content)
        self.found = list(self._in_container(root, False))

    def _in_container(self, container: Item, is_denied: bool) -> Iterator[Found]:
        children = [
            each
            for each in container.children
            if roles.TRACKING.fits(each) or not roles.BACKGROUND.fits(each)
        ]
        tracked = first((_without_serial(each.text) for each in children if roles.TRACKING.fits(each)), "")
        children = [each for each in children if not roles.TRACKING.fits(each)]
        findings = [each for each in children if roles.FINDING.fits(each) and each.text]
        children = qualifiers.unwrapped(children) if findings or tracked else children
        nested = {each for each in children if each.kind == "CONTAINER" or _is_about_the_run(each)}
        nested -= set(findings)
        rest = [each for each in children if each not in nested]
        if findings:
            yield from self._of_findings(set(findings), rest, tracked, is_denied)
        elif roles.FINDING.fits(container) or (tracked and qualifiers.is_about(tracked, rest)):
            if not any(roles.FINDING.fits(each) for each in nested):
                yield from self._of_finding(container, Code(tracked, "", ""), rest, rest, is_denied)
        else:
            yield from self._of_questions(rest, rest, container)
        for each in children:
            if each not in nested:
                continue
            if roles.PERFORMED.fits(each):
                yield from _of_attempt(each, roles.FAILURES.fits(container))
            elif roles.FINDING.fits(each) and tracked and not any(map(roles.FINDING.fits, each.children)):
                if self._can_share(rest, len(nested)):
                    name = Code(tracked, "", "")
                    yield from self._of_finding(each, name, each.children + rest, [each, *rest], is_denied)
            else:
                yield from self._in_container(each, is_denied or roles.DENIAL.fits(each))

    def _can_share(self, details: list[Item], findings: int) -> bool:
        """Return whether these shared qualifiers are few enough to read for every finding.

        If they are not, record a failure for the report.
        """
        if is_too_many := findings * len(details) > _MOST_SHARED:
            self.failure = self.failure or UNCLEAR
        return not is_too_many

    def _of_findings(
        self, findings: set[Item], content: list[Item], tracked: str, is_denied: bool
    ) -> Iterator[Found]:
        """Read each Finding item, together with the items after it and those before the first Finding."""
        runs = list(split_before(content, findings.__contains__))
        common = [] if runs[0][0] in findings else runs.pop(0)
        # Qualifiers that follow only the last of several findings may be meant for all of them.
        is_trailing = len(runs) > 1 and all(len(run) == 1 for run in runs[:-1])
        trailing = runs[-1][1:] if is_trailing else []
        if not self._can_share(common + trailing, len(runs)):
            return
        is_in_doubt = any(qualifiers.answer_of(each) == Said.ABSENT for each in trailing)
        for finding, *following in runs:
            own = qualifiers.unwrapped(finding.children) + following + common
            subject = first(
                (each.code for each in own if roles.SUBTYPE.fits(each)), qualifiers.value_of(finding)
            )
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
        self, finding: Item, subject: Code, details: list[Item], evidence: list[Item], is_denied: bool
    ) -> Iterator[Found]:
        intent = first((each.code.value for each in details if roles.RENDERING.fits(each)), "")
        name, in_name, number = presence.split(subject.meaning)
        if intent == _NOT_FOR_PRESENTATION:  # The finding is below the product's own threshold.
            return
        is_standard = standard_key(subject.scheme, subject.value)
        if not is_standard and (not name or len(name.split()) > _MOST_WORDS):
            self.has_text, self.failure = True, self.failure or FREE_TEXT
            return
        about = concept(name, subject.scheme, subject.value)
        answers = {qualifiers.stated_by(each, about) for each in details if not roles.BACKGROUND.fits(each)}
        answers |= {in_name, Said.SUSPECTED if intent == _PRESENTATION_OPTIONAL else None}
        if is_denied or roles.DENIAL.fits(finding):
            # "Yes" on an absent finding confirms its absence.
            answers = {Said.ABSENT}
        elif not in_name and presence.has_negation(name) and not re.match(r"(?i)non-?|free (air|gas)", name):
            answers.add(Said.FAILED)
        said = qualifiers.settled(answers)
        scores, other_scores = qualifiers.scores_among(details, about)
        # A confidence on an absent finding may mean confidence that it is absent, so it is not used as a
        # score.
        usable = [each for each in scores if said != Said.ABSENT or not roles.CONFIDENCE.fits(each)]
        score = first(sorted(usable, key=roles.CONFIDENCE.fits), None)
        number = qualifiers.number_of(score) if score else number
        if said is None:
            # Some products list every finding with its probability, however low that is.
            is_listed = score and roles.CONFIDENCE.fits(score) and self.has_summary
            said = Said.ONLY_A_NUMBER if number and not is_listed else Said.PRESENT
            said = Said.FAILED if score and not number else said
        yield Found(_statement(Statement(about, said), number), evidence)
        others = [*filter(qualifiers.is_coded_question, details), *other_scores]
        yield from self._of_questions(others, evidence, None)

    def _of_questions(
        self, content: list[Item], evidence: list[Item], container: Item | None
    ) -> Iterator[Found]:
        """Read items whose name is the finding and whose value is the answer, as in `Effusion: No`."""
        images = [each for each in evidence if each.kind in ("IMAGE", "COMPOSITE", "SCOORD")][:_MOST_SHARED]
        content = [
            each for each in content if each.relationship == "CONTAINS" or qualifiers.is_qualifier(each)
        ]
        if container and container.relationship and (own := list(filter(qualifiers.is_qualifier, content))):
            # The container's own name is the finding.
            is_named = not re.search(r"(?i)group|measurements|findings|evaluations", container.name.meaning)
            if is_named:
                yield from self._of_finding(container, container.name, own, images, False)
                content = [each for each in content if not qualifiers.is_qualifier(each)]
        for item in content:
            about = concept(item.name.meaning, item.name.scheme, item.name.value)
            if item.relationship != "CONTAINS" or not about.name:
                continue
            said, number = qualifiers.answer_of(item), qualifiers.number_of(item)
            below = first(
                (qualifiers.number_of(each) for each in item.children if roles.SCORE.fits(each)), None
            )
            if said or number:
                statement = _statement(Statement(about, said or Said.ONLY_A_NUMBER), number or below)
                yield Found(statement, [item, *images])
            elif item.kind == "NUM" and not tags.values(item.dataset, "MeasuredValueSequence"):
                yield Found(Statement(about, Said.FAILED, note=NO_NUMBER), [item, *images])
            elif item.kind == "CODE" and not roles.DENIAL.fits(item):
                # An answer such as "Left" or "Large" becomes a separate concept, which an admin can map to a
                # finding.
                yield Found(Statement(about, Said.FAILED, note=UNCLEAR), [item, *images])
                if not presence.has_negation(item.text):
                    whole = concept(f"{about.name}: {_without_serial(item.text)}")
                    yield Found(Statement(whole, Said.PRESENT), [item, *images])
            elif item.kind == "TEXT":
                self.has_text = True
                if qualifiers.subject_of(item) and not roles.HEADING.fits(item):
                    yield Found(Statement(about, Said.FAILED, note=FREE_TEXT), [item, *images])


def _failure_in(content: Sequence[Item]) -> str:
    reasons = {_FAILURE_CODES.get(each.code.value) for each in content if roles.SUMMARY.fits(each)} - {None}
    for item in content:
        if roles.FAILURES.fits(item) or (
            roles.OUTCOME.fits(item) and item.code.value in ("111223", "111224")
        ):
            reasons.add(SOME_FAILED)
        elif (roles.SUMMARY.fits(item) or roles.STATUS.fits(item)) and _FAILURE_WORDS.search(item.text):
            reasons.add(ALGORITHM_FAILED)
    return first((each for each in (ALGORITHM_FAILED, SOME_FAILED) if each in reasons), "")


def _of_attempt(item: Item, has_failed: bool) -> Iterator[Found]:
    """Read one entry in the report's list of the findings that the product looked for."""
    if standard_key(item.code.scheme, item.code.value):
        about = concept(item.code.meaning, item.code.scheme, item.code.value)
        failure = Statement(about, Said.FAILED, note=ALGORITHM_FAILED)
        yield Found(failure if has_failed else Statement(about, Said.UNMENTIONED), [item])


def _is_about_the_run(item: Item) -> bool:
    return any(role.fits(item) for role in (roles.SUMMARY, roles.OUTCOME, roles.PERFORMED))


def _statement(statement: Statement, number: tuple[float, str] | None) -> Statement:
    if statement.said == Said.FAILED:
        return replace(statement, note=UNCLEAR)
    return replace(statement, number=number[0], note=number[1]) if number else statement


def _without_serial(identifier: str) -> str:
    """Return the name in a tracking identifier, such as `Nodule` in `Nodule, Slice: 247`."""
    return " ".join(re.sub(r"[^\w/-]|_", " ", _SERIAL_NUMBER.sub(" ", identifier)).split()).strip(" /-")
