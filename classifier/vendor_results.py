"""A vendor's result in a common form, whether it arrived as DICOM or as JSON.

Findings keep the vendor's own names and codes here. They are mapped to the site's findings later.
"""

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
    """A product's verdict on one concept, separate from any numeric score."""

    PRESENT = "present"
    SUSPECTED = "suspected"
    ABSENT = "absent"
    UNMENTIONED = "unmentioned"
    FAILED = "failed"
    ONLY_A_NUMBER = ""


class Concept(NamedTuple):
    """Something that a product reports on."""

    key: str
    """A standard code such as `SCT:36118008`. Without one, the name is used, as private codes can change."""
    name: str


def standard_key(scheme: str, value: str) -> str:
    """Return the key for a standard code, or an empty string for a private one.

    Legacy SRT codes are converted to their SNOMED CT equivalents.
    """
    # Imported here because the Django models import this module, and pydicom would slow every command's
    # start.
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
    """Indices into the result's `images` that this statement is about. Empty if the report does not say."""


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
    """One report from one vendor's product."""

    product: Product
    images: tuple[Image, ...]
    statements: tuple[Statement, ...]
    failure: str = ""
    """Why the product has no result for the findings that it does not mention, or an empty string."""
    patient_id: str = ""
    uid: str = ""
    replaces: tuple[str, ...] = ()
    """The UIDs of the earlier reports that it corrects."""


def is_side_view(view: str) -> bool:
    """Return whether the name of a view says that it is lateral or oblique."""
    return bool(
        re.search(r"\b(ll|rl|x?lat|\w*lateral\w*|profile?|seitlich|[lr][ap]o|obliq\w*)\b", fold(view))
    )
