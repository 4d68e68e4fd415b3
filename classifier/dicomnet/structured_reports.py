"""Parses a DICOM structured report (SR) into a tree, and identifies its author.

Call these functions inside `with silence`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from classifier.dicomnet.tables import MAKER
from classifier.identifiers import words
from classifier.imaging.dicom import tags

# The nesting limit. No real report is deeper, and pydicom copies all the nested content at each level.
DEEPEST = 20

# The templates and titles of the radiation dose reports of X-ray, CT and nuclear medicine.
_DOSE = {"10001", "10011", "10021", "10040", "113701", "113500"}
# The templates and titles of measurement reports and CAD reports.
_RESULTS = {"1500", "4000", "4100", "4120", "IHERADAIR1", "126000", "112000", "111036"}
_DEVICE_CODES = {
    *("121007", "121012", "121013", "121014", "121015"),  # A device as the observer.
    *("111001", "111003", "111017"),  # An algorithm's name, version and summary.
}
OBSERVER_MANUFACTURER, _SUBJECT_NAME = "121014", "121029"


class TooComplex(Exception):
    """The content is nested too deeply, or has too many items."""


class Author(Enum):
    PERSON = auto()
    ALGORITHM = auto()
    UNSTATED = auto()
    OTHER = auto()
    """CXRweb itself, a scanner's dose report, or a person's measurement report."""


class Code(NamedTuple):
    meaning: str
    value: str
    scheme: str


@dataclass(eq=False)
class Item:
    """One content item. The document itself is the root."""

    dataset: Dataset
    relationship: str
    name: Code
    code: Code
    """The coded value, which some products also give to a container."""
    children: list["Item"] = field(default_factory=list)
    is_damaged: bool = False
    """Whether some of the item's children are truncated or cannot be parsed."""

    @cached_property
    def plain_name(self) -> str:
        """Return the name in lower case and without punctuation."""
        return " ".join(words(self.name.meaning))

    @cached_property
    def kind(self) -> str:
        return tags.text(self.dataset, "ValueType")

    @cached_property
    def text(self) -> str:
        """Return the value on one line, whether it is text or a code."""
        return self.code.meaning or tags.text(self.dataset, "TextValue")

    def walk(self) -> Iterator["Item"]:
        """Yield this item and all below it, in the order of the document."""
        waiting = [self]
        while waiting:
            yield (item := waiting.pop())
            waiting += reversed(item.children)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [each for each in tags.values(dataset, keyword) if isinstance(each, Dataset)]


def code_of(dataset: Dataset, keyword: str) -> Code:
    if keyword not in dataset:
        return Code("", "", "")
    code = tags.item(dataset, keyword)
    value = tags.text(code, "CodeValue") or tags.text(code, "LongCodeValue")
    return Code(tags.text(code, "CodeMeaning"), value, tags.text(code, "CodingSchemeDesignator").upper())


def _item(dataset: Dataset) -> Item:
    name, code = code_of(dataset, "ConceptNameCodeSequence"), code_of(dataset, "ConceptCodeSequence")
    return Item(dataset, tags.text(dataset, "RelationshipType"), name, code)


def content_of(document: Dataset, most_items: float = float("inf")) -> Item:
    """Return a document's content tree, or raise `TooComplex`.

    Truncation is detected only if the document's ContentSequence has not been accessed before.
    """
    level, count = [root := _item(document)], 0
    for _ in range(DEEPEST):
        for item in level:
            raw = item.dataset.get_item("ContentSequence", keep_deferred=True)
            below = items(item.dataset, "ContentSequence")
            if isinstance(raw, RawDataElement):
                item.is_damaged = len(raw.value or b"") != raw.length or bool(raw.length and not below)
            if (count := count + len(below)) > most_items:
                raise TooComplex
            item.children = list(map(_item, below))
        level = [child for item in level for child in item.children]
    if level:
        raise TooComplex
    return root


def author_of(root: Item) -> Author:
    """Return the kind of author that wrote a report. Any sign of a machine author rules out a person."""
    document, content = root.dataset, list(root.walk())
    equipment = [document, *items(document, "ContributingEquipmentSequence")]
    makers = {tags.text(each, "Manufacturer") for each in equipment}
    makers |= {each.text for each in content if each.name.value == OBSERVER_MANUFACTURER}
    codes = {code.value for each in content for code in (each.name, each.code)}
    kinds = {root.name.value, tags.text(tags.item(document, "ContentTemplateSequence"), "TemplateIdentifier")}
    if MAKER in makers or kinds & _DOSE:
        return Author.OTHER
    observers = {tags.text(each, "ObserverType") for each in items(document, "AuthorObserverSequence")}
    if "DEV" in observers or codes & _DEVICE_CODES:
        return Author.ALGORITHM
    verifiers = items(document, "VerifyingObserverSequence")
    has_person = (
        "PSN" in observers
        or any(tags.text(each, "VerifyingObserverName") for each in verifiers)
        or any(each.kind == "PNAME" and each.name.value != _SUBJECT_NAME for each in content)
    )
    if kinds & _RESULTS:
        return Author.OTHER if has_person else Author.ALGORITHM
    return Author.PERSON if has_person else Author.UNSTATED
