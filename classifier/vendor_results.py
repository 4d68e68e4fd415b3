"""What a vendor's product said, whether it arrived as DICOM or as JSON. Nothing here names our findings."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from classifier.identifiers import fold

LONGEST_NAME = 120
MOST_IMAGES, MOST_STATEMENTS = 50, 1000
SNOMED, RADLEX, DICOM = "SCT", "RADLEX", "DCM"
_STANDARD_SCHEMES = {
    **dict.fromkeys((SNOMED, "SRT", "SNM3", "99SDM", "SNOMED", "SNOMEDCT", "SNOMED-CT", "SNOMED CT"), SNOMED),
    **{scheme: scheme for scheme in (RADLEX, DICOM)},
}


class Said(StrEnum):
    """What a product said about one concept, apart from any number."""

    PRESENT = "present"
    SUSPECTED = "suspected"
    ABSENT = "absent"
    UNMENTIONED = "unmentioned"
    FAILED = "failed"
    ONLY_A_NUMBER = ""


class Concept(NamedTuple):
    """Something that a product reports on."""

    key: str
    """A standard code such as `SCT:36118008`, or else the name, since private codes are not stable."""
    name: str


def standard_key(scheme: str, value: str) -> str:
    """Return the key of a standard code, or an empty string for another. SRT codes become SNOMED CT's."""
    # The models import this module, and loading pydicom would slow the start of every command.
    from pydicom.sr._snomed_dict import mapping as snomed_mapping

    if not (standard := _STANDARD_SCHEMES.get(scheme.upper())) or not value:
        return ""
    current = snomed_mapping["SRT"].get(value, value) if standard == SNOMED else value
    return f"{standard}:{current}"[:LONGEST_NAME]


def concept(name: str, scheme: str = "", value: str = "") -> Concept:
    name = " ".join(name.split())[:LONGEST_NAME] or value[:LONGEST_NAME]
    by_name = f"name:{re.sub(r'[ _-]', '', fold(name))}"[:LONGEST_NAME]
    return Concept(standard_key(scheme, value) or by_name, name)


@dataclass(frozen=True)
class Statement:
    concept: Concept
    said: Said
    number: float | None = None
    """The score on the product's own scale."""
    note: str = ""
    """The reason for a failure, or what the product says about the scale of its number."""
    images: tuple[int, ...] = ()
    """The positions of the images that it is about. It is empty if the report does not say."""


@dataclass(frozen=True)
class Image:
    identifier: str
    """A SOP Instance UID, or the id of a case."""
    study_uid: str = ""
    series_uid: str = ""
    is_side_view: bool = False


class Product(NamedTuple):
    manufacturer: str
    name: str
    software_version: str


@dataclass(frozen=True)
class VendorResult:
    """One report of one product."""

    product: Product
    images: tuple[Image, ...]
    statements: tuple[Statement, ...]
    failure: str = ""
    """Why it has no result for whatever it does not mention."""
    patient_id: str = ""
    uid: str = ""
    replaces: tuple[str, ...] = ()
    """The UIDs of the earlier reports that it corrects."""


def is_side_view(view: str) -> bool:
    """Return whether the name of a view says that it is lateral or oblique."""
    return bool(
        re.search(r"\b(ll|rl|x?lat|\w*lateral\w*|profile?|seitlich|[lr][ap]o|obliq\w*)\b", fold(view))
    )
