"""Reads a finding's qualifiers in a structured report: the items that give its presence and its score."""

import re

from more_itertools import first

from classifier.dicomnet import presence, roles
from classifier.dicomnet.structured_reports import Code, Item, code_of
from classifier.identifiers import words
from classifier.imaging.dicom import tags
from classifier.vendor_results import Concept, Said, concept, standard_key

# An item whose name consists only of these words is taken to describe the finding that it accompanies.
_GENERIC_WORDS = re.compile(
    r"ai|algorithm|model|clinical|qualitative|of|the|is|(finding|result|score|measurement|evaluation)s?|"
    r"presence|present|existence|detected|detection|positive|absent|absence|negative|negated|negation|"
    r"excluded|certainty|confidence|likelihood|probability|prediction|classification|assessment|outcome|"
    r"status|context|descriptor|indicator|flag|level|value|above|exceeds|threshold"
)
_NO_UNIT = re.compile(r"|1|%|\{.*\}|\[arb'U\]|percent|no units?", re.IGNORECASE)
# These answers do not show presence by themselves, because they may answer another question ("Bilateral:
# No").
_NOT_TELLING = [[word] for word in ("yes", "no", "true", "false", "none", "normal", "unknown")]


def value_of(item: Item) -> Code:
    return item.code._replace(meaning=item.text)


def is_qualifier(item: Item) -> bool:
    """Return whether the item's name only makes sense together with a finding's, as `Probability` does."""
    generic = r"(finding )?(score|probability|likelihood|confidence|certainty|presence|present|result)( \w+)?"
    pattern = f"{generic}|(confidence|certainty|probability) (of finding|score)"
    return bool(re.fullmatch(pattern, item.plain_name))


def is_coded_question(item: Item) -> bool:
    is_standard = standard_key(item.name.scheme, item.name.value)
    return bool(is_standard and answer_of(item)) and not (
        roles.PRESENCE.fits(item) or roles.DENIAL.fits(item)
    )


def _has_own_subject(item: Item) -> bool:
    """Return whether an item names its own subject, as items do in a group that has no Finding item."""
    is_answer = item.relationship == "CONTAINS" and (answer_of(item) or _is_score(item))
    is_coded = item.kind == "NUM" and item.name.scheme in ("SCT", "SRT", "RADLEX") and number_of(item)
    return bool((is_answer or is_coded) and subject_of(item))


def subject_of(item: Item) -> set[str]:
    """Return the words of an item's name that say what it is about, such as `tube` in `Tube present`."""
    if any(role.has_code_of(item) for role in (roles.PRESENCE, roles.DENIAL, roles.CONFIDENCE, roles.SCORE)):
        return set()
    return {each for each in item.plain_name.split() if not _GENERIC_WORDS.fullmatch(each)}


def _names_only(item: Item, finding: Concept) -> bool:
    """Return whether an item's name has no other subject than this finding."""
    is_same = concept(item.name.meaning, item.name.scheme, item.name.value).key == finding.key
    return is_same or subject_of(item) <= {*words(finding.name), "abnormality", "lesion", "pathology"}


def is_about(tracked: str, content: list[Item]) -> bool:
    """Return whether a group with no Finding item is about the finding in its Tracking Identifier."""
    is_a_name = not all(each == "group" or _GENERIC_WORDS.fullmatch(each) for each in words(tracked))
    return all(is_a_name and roles.ATTRIBUTE.fits(each) for each in content if _has_own_subject(each))


def unwrapped(content: list[Item]) -> list[Item]:
    """Flatten containers, such as `Measurements`, whose only purpose is to group a finding's qualifiers."""

    def stands_alone(item: Item) -> bool:
        return (
            item.kind == "CONTAINER"
            or roles.FINDING.fits(item)
            or roles.TRACKING.fits(item)
            or _has_own_subject(item)
        )

    def only_gathers(item: Item) -> bool:
        is_plain = item.kind == "CONTAINER" and not (subject_of(item) or roles.FINDING.fits(item))
        return is_plain and not (roles.DENIAL.fits(item) or any(map(stands_alone, item.children)))

    return [each for item in content for each in (item.children if only_gathers(item) else [item])]


def answer_of(item: Item) -> Said | None:
    """Return an item's value as an answer. Under a name such as `Negated`, yes means absent."""
    said = presence.answer_in(value_of(item))
    if said in (Said.PRESENT, Said.ABSENT) and roles.DENIAL.fits(item):
        is_plain_no = words(item.text) in (["no"], ["false"])
        return Said.PRESENT if is_plain_no else Said.ABSENT
    return said


def stated_by(qualifier: Item, finding: Concept) -> Said | None:
    """Return what a qualifier says about the presence of its finding, if anything."""
    if qualifier.kind not in ("CODE", "TEXT") or roles.RENDERING.fits(qualifier) or number_of(qualifier):
        return None
    said, name = answer_of(qualifier), qualifier.name
    is_negative = said == Said.ABSENT or presence.has_negation(qualifier.text)
    asks_presence = roles.PRESENCE.fits(qualifier) or roles.DENIAL.fits(qualifier)
    if _names_only(qualifier, finding):
        if said or re.fullmatch(r"(?i)(very )?(high|medium|moderate)|final|preliminary", qualifier.text):
            return said
        if roles.CONFIDENCE.fits(qualifier) and words(qualifier.text) == ["low"]:
            return Said.SUSPECTED
        repeats_the_finding = concept(name.meaning, name.scheme, name.value).key == finding.key
        is_a_level = roles.CONFIDENCE.fits(qualifier) or roles.SCORE.fits(qualifier)
        return Said.FAILED if asks_presence or is_a_level or repeats_the_finding or is_negative else None
    if roles.ATTRIBUTE.fits(qualifier):
        return None
    if asks_presence:  # The qualifier may refer to this finding by another name.
        return None if said == Said.PRESENT else Said.FAILED
    if qualifier.relationship == "HAS CONCEPT MOD" and said and words(qualifier.text) not in _NOT_TELLING:
        return said
    is_of_something_else = is_coded_question(qualifier) and qualifier.relationship == "CONTAINS"
    return Said.FAILED if is_negative and not is_of_something_else else None


def settled(answers: set[Said | None]) -> Said | None:
    """Combine the answers of several qualifiers into one. Present together with absent gives FAILED."""
    if Said.ABSENT in answers:
        return Said.FAILED if Said.PRESENT in answers else Said.ABSENT
    return first((each for each in (Said.FAILED, Said.SUSPECTED, Said.PRESENT) if each in answers), None)


def _is_score(item: Item) -> bool:
    is_numeric = item.kind == "NUM" or number_of(item)
    return (
        bool(is_numeric)
        and (roles.CONFIDENCE.fits(item) or roles.SCORE.fits(item))
        and not roles.BACKGROUND.fits(item)
    )


def scores_among(details: list[Item], finding: Concept) -> tuple[list[Item], list[Item]]:
    """Split the scores into those that belong to this finding and those that are about something else.

    If there is only one score, it belongs to the finding whatever its name, unless it grades an attribute
    such as severity.
    """
    scores = list(filter(_is_score, details))
    own = [each for each in scores if _names_only(each, finding)]
    others = [each for each in scores if not (_names_only(each, finding) or roles.ATTRIBUTE.fits(each))]
    return (others, []) if not own and len(others) == 1 else (own, others)


def number_of(item: Item) -> tuple[float, str] | None:
    """Return an item's numeric score and a description of its scale.

    Return None if the item has no number, or if the number is a physical measurement.
    """
    if item.kind != "NUM":
        return presence.number_in(item.text)
    measured = tags.item(item.dataset, "MeasuredValueSequence")
    unit = code_of(measured, "MeasurementUnitsCodeSequence")
    numbers = tags.numbers(measured, "NumericValue")
    if not numbers or not (
        _NO_UNIT.fullmatch(unit.value) or roles.SCORE.fits(item) or roles.CONFIDENCE.fits(item)
    ):
        return None
    scale = first(
        (each.text for each in item.children if each.kind == "TEXT" and not roles.BACKGROUND.fits(each)), ""
    )
    return numbers[0], scale or ("" if unit.value in ("1", "{1}") else unit.meaning)
