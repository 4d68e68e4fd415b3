"""Reads the result of a vendor's product from a DICOM structured report (SR)."""

from dataclasses import replace
from enum import StrEnum

from more_itertools import first

from classifier.dicomnet.reported_findings import FREE_TEXT, Findings
from classifier.dicomnet.reported_images import VIEW, Images
from classifier.dicomnet.roles import Role
from classifier.dicomnet.structured_reports import (
    DEEPEST,
    OBSERVER_MANUFACTURER,
    Author,
    Item,
    TooComplex,
    author_of,
    code_of,
    content_of,
    items,
)
from classifier.dicomnet.tables import VENDOR_REPORT_CLASSES
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_facts
from classifier.imaging.headers import header_of
from classifier.imaging.silence import silence
from classifier.radiology.labelling.subject import CHEST, named
from classifier.vendor_results import (
    LONGEST_NAME,
    MOST_IMAGES,
    MOST_STATEMENTS,
    Product,
    VendorResult,
)

MOST_BYTES, MOST_ITEMS = 4 << 20, 5000
_EXAMINATION = Role("DCM:121058 DCM:123014", r"procedure reported|target region")
_REPORTS = "1.2.840.10008.5.1.4.1.1.88."
_OBSERVER_NAME, _OBSERVER_MODEL, _ALGORITHM_NAME, _ALGORITHM_VERSION = "121013", "121015", "111001", "111003"
_FINDING_OR_GROUP = Role("DCM:125007 DCM:121071 DCM:111059 DCM:111015", r".*measurement group|finding")
# Other contributing equipment, such as the X-ray unit or an archive, is not the product.
_PURPOSES_OF_A_PRODUCT = ("", "109102")


class Unusable(StrEnum):
    """The reasons why a vendor's report gives no result.

    They never quote the report, which could identify the patient.
    """

    TOO_LARGE = (
        f"This structured report exceeds the limit of {MOST_BYTES >> 20} MiB, {MOST_ITEMS:,} items, "
        f"{DEEPEST} levels, {MOST_IMAGES} images or {MOST_STATEMENTS:,} findings."
    )
    DAMAGED = "This vendor's report is damaged or cut short."
    OTHER_EXAMINATION = "This vendor's report is about another modality or body part, and not a chest X-ray."
    POINTERS = "This vendor's report only points to other reports. Send those reports."
    NO_IMAGE = "This vendor's report does not reference the image that it is about."
    FREE_TEXT = "This vendor's report has its findings only as free text, which is not read."
    NO_PRODUCT = "This vendor's report does not name its manufacturer or its product."
    NO_AUTHOR = "This structured report does not say whether a person or an algorithm wrote it."


def read(data: bytes) -> VendorResult | Unusable | None:
    """Return the result in a DICOM file, or None if the file is not an SR that an algorithm wrote."""
    with silence:
        document = header_of(data)
        if tags.text(document, "SOPClassUID") not in VENDOR_REPORT_CLASSES:
            return None
        if len(data) > MOST_BYTES:
            return Unusable.TOO_LARGE
        try:
            root = content_of(document, MOST_ITEMS)
        except TooComplex:
            return Unusable.TOO_LARGE
        if (author := author_of(root)) == Author.UNSTATED:
            return _without_author(_result_in(root))
        return _result_in(root) if author == Author.ALGORITHM else None


def _without_author(result: VendorResult | Unusable) -> VendorResult | Unusable | None:
    """Decide how to treat a report that does not state its author.

    It is accepted as a vendor's result only if it has a numeric score, which a person would not give. A
    report without one may be a radiologist's draft.
    """
    if not isinstance(result, VendorResult) or not result.statements:
        return None
    return result if any(each.number is not None for each in result.statements) else Unusable.NO_AUTHOR


def _result_in(root: Item) -> VendorResult | Unusable:
    document, content = root.dataset, list(root.walk())
    if not root.children or any(each.is_damaged for each in content):
        return Unusable.DAMAGED
    if _is_of_another_examination(content):
        return Unusable.OTHER_EXAMINATION
    images = Images(root)
    if not images.images:
        if any(not each.startswith(_REPORTS) for each in images.classes.values()):
            return Unusable.OTHER_EXAMINATION
        return Unusable.POINTERS if images.classes else Unusable.NO_IMAGE
    findings = Findings(root)
    if len(images.images) > MOST_IMAGES or len(findings.found) > MOST_STATEMENTS:
        return Unusable.TOO_LARGE
    if all(each.statement.note == FREE_TEXT for each in findings.found):
        if not findings.has_summary and any(each.startswith(_REPORTS) for each in images.classes.values()):
            return Unusable.POINTERS
        if findings.has_text and (findings.claims_findings or not findings.has_summary):
            return Unusable.FREE_TEXT
    if not any((product := _product_of(content))[:2]):
        return Unusable.NO_PRODUCT
    placed = ((each.statement, images.positions_in(each.evidence)) for each in findings.found)
    replaced = (
        tags.text(earlier, "ReferencedSOPInstanceUID")
        for study in items(document, "PredecessorDocumentsSequence")
        for series in items(study, "ReferencedSeriesSequence")
        for earlier in items(series, "ReferencedSOPSequence")
    )
    facts = read_facts(document)
    return VendorResult(
        product=product,
        images=images.images,
        statements=tuple(replace(statement, images=at) for statement, at in placed if at is not None),
        failure=findings.failure,
        patient_id=facts.patient_id,
        uid=facts.sop_uid,
        replaces=tuple(filter(None, replaced))[:MOST_IMAGES],
    )


def _is_of_another_examination(content: list[Item]) -> bool:
    """Return whether the coded procedure, region or view names something else, and none names the chest."""
    names = [each.text.lower() for each in content if _EXAMINATION.fits(each) or VIEW.fits(each)]
    names.append(tags.text(content[0].dataset, "BodyPartExamined").lower())
    of_chest = {named(name) for name in names if CHEST.search(name)}
    return of_chest == {False} or (not of_chest and any(named(name) is False for name in names))


def _product_of(content: list[Item]) -> Product:
    """Return the product's manufacturer, name and version.

    The device observer takes precedence over the header, which may name a platform that only relayed the
    report.
    """
    root = content[0]
    contributing = [
        each
        for each in items(root.dataset, "ContributingEquipmentSequence")
        if code_of(each, "PurposeOfReferenceCodeSequence").value in _PURPOSES_OF_A_PRODUCT
    ]

    def in_content(*codes: str) -> list[str]:
        return [each.text for code in codes for each in content if each.name.value == code]

    def in_header(keyword: str) -> list[str]:
        return [tags.text(each, keyword) for each in (root.dataset, *contributing)]

    makers = in_content(OBSERVER_MANUFACTURER) + in_header("Manufacturer")
    names = in_content(_OBSERVER_MODEL) + in_header("ManufacturerModelName")
    names += in_content(_OBSERVER_NAME, _ALGORITHM_NAME)
    # The header may have only a platform's version, which stays the same when the algorithm changes.
    stated = [first(filter(None, in_header("SoftwareVersions")), ""), *sorted(_overall_versions(root))]
    # A version attached to a finding is the last resort, because reports without findings would lack it.
    versions = [", ".join(filter(None, dict.fromkeys(stated))), *in_content(_ALGORITHM_VERSION)]
    return Product(*(first(filter(None, each), "")[:LONGEST_NAME] for each in (makers, names, versions)))


def _overall_versions(item: Item) -> set[str]:
    """Return the algorithm versions that are stated outside any finding."""
    if item.name.value == _ALGORITHM_VERSION:
        return {item.text}
    below = (each for each in item.children if not _FINDING_OR_GROUP.fits(each))
    return set().union(*map(_overall_versions, below))
