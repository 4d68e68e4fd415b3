"""Reads a radiologist's report from a DICOM structured report (SR).

An SR that a machine wrote is never read, because a model would then be measured against a model.
"""

from collections.abc import Iterator
from datetime import datetime

from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from classifier.dicomnet.tables import MAKER, REPORT_CLASSES
from classifier.imaging.dicom import tags
from classifier.imaging.headers import header_of
from classifier.imaging.silence import silence
from classifier.radiology import bodies, values
from classifier.radiology.incoming import IncomingReport, ReportStatus, Unreadable
from classifier.radiology.sections import (
    ADDENDUM,
    BACKGROUND,
    Section,
    heading_for,
    is_short_answer,
    joined,
    with_addenda,
)

# Measurement reports, CAD reports, and the radiation dose reports of X-ray, CT and nuclear medicine.
_MACHINE_TEMPLATES = {"1500", "4000", "4100", "4120", "10001", "10011", "10021", "10040", "IHERADAIR1"}
_MACHINE_CODES = {
    *("126000", "112000", "111036", "113701", "113500"),  # The titles of those reports.
    *("121007", "121012", "121013", "121014", "121015"),  # A device as the observer.
    *("111001", "111003", "111017"),  # An algorithm's name, version and summary.
}
# No person nests content more deeply, and each level costs pydicom a copy of all that is below it.
_DEEPEST = 20
_PROCEDURE_CODES = {"121058", "122142", "123014"}  # The procedure, the modality and the target region.


def read(data: bytes) -> IncomingReport | None:
    """Return the report in a DICOM file, or None if the file is not an SR that a person wrote."""
    with silence:
        document = header_of(data)
        if tags.text(document, "SOPClassUID") not in REPORT_CLASSES:
            return None
        is_whole = _is_whole(document)
        if not _is_by_a_person(document):
            return None
        sections = list(_sections(document))
        body = bodies.plain(joined(sections)) if is_whole else bodies.Body(unreadable=Unreadable.DAMAGED)
        stated = [document, *_items(document, "ReferencedRequestSequence")]
        patients = [document, *_items(document, "OtherPatientIDsSequence")]
        made_at = _time(document, tags.text(document, "ContentDate") + tags.text(document, "ContentTime"))
        verifiers = _items(document, "VerifyingObserverSequence")
        signed = (tags.text(each, "VerificationDateTime") for each in verifiers)
        return IncomingReport(
            text=body.text,
            unreadable=body.unreadable,
            status=_status(document, sections),
            accessions=values.distinct(tags.text(each, "AccessionNumber") for each in stated),
            study_uids=values.distinct(tags.text(each, "StudyInstanceUID") for each in stated),
            patient_ids=values.distinct(tags.text(each, "PatientID") for each in patients),
            examination=values.description(_examination(document)),
            issued_at=_time(document, max(signed, default="")) or made_at,
            sent_at=made_at,
        )


def _items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [each for each in tags.values(dataset, keyword) if isinstance(each, Dataset)]


def _code(item: Dataset, keyword: str = "ConceptNameCodeSequence") -> tuple[str, str]:
    """Return a code's meaning and value."""
    code = tags.item(item, keyword)
    return tags.text(code, "CodeMeaning"), tags.text(code, "CodeValue")


def _is_whole(document: Dataset) -> bool:
    """Return False if the content, which must not have been read yet, is cut short."""
    content = document.get_item("ContentSequence")
    return not isinstance(content, RawDataElement) or len(content.value or b"") == content.length


def _is_by_a_person(document: Dataset) -> bool:
    """Return whether the SR names a person as an observer, and shows no sign that a machine wrote it."""
    makers = [document, *_items(document, "ContributingEquipmentSequence")]
    authors = {tags.text(each, "ObserverType") for each in _items(document, "AuthorObserverSequence")}
    template = tags.text(tags.item(document, "ContentTemplateSequence"), "TemplateIdentifier")
    is_ours = any(tags.text(each, "Manufacturer") == MAKER for each in makers)
    if is_ours or "DEV" in authors or template in _MACHINE_TEMPLATES:
        return False
    verifiers = _items(document, "VerifyingObserverSequence")
    has_person = "PSN" in authors or any(tags.text(each, "VerifyingObserverName") for each in verifiers)
    level = [document]
    for _ in range(_DEEPEST):
        for item in level:
            if _MACHINE_CODES & {_code(item)[1], _code(item, "ConceptCodeSequence")[1]}:
                return False
            has_person |= tags.text(item, "ValueType") == "PNAME"
        level = [child for item in level for child in _items(item, "ContentSequence")]
    return has_person and not level


def _sections(document: Dataset) -> Iterator[Section]:
    """Yield the text of each content item, under the heading of its container or else its own."""
    waiting = [(document, "")]
    while waiting:
        item, outer = waiting.pop()
        name, kind = _code(item), tags.text(item, "ValueType")
        heading = outer if outer in (ADDENDUM, *BACKGROUND) else heading_for(*name) or outer
        if kind == "TEXT":
            value = str(tags.value(item, "TextValue") or "")
            value = bodies.from_text(value).text or value
        else:
            value = _code(item, "ConceptCodeSequence")[0] if kind == "CODE" else ""
        if value.strip():
            is_answer = name[0] and not heading_for(*name) and is_short_answer(value)
            yield Section(heading, f"{name[0]}: {value}" if is_answer else value)
        for child in reversed(_items(item, "ContentSequence")):
            if tags.text(child, "RelationshipType") in ("CONTAINS", "HAS PROPERTIES"):
                waiting.append((child, heading))


def _status(document: Dataset, sections: list[Section]) -> ReportStatus:
    is_signed = (
        tags.text(document, "VerificationFlag") == "VERIFIED"
        and tags.text(document, "CompletionFlag") == "COMPLETE"
        and tags.text(document, "PreliminaryFlag") != "PRELIMINARY"
    )
    if not is_signed:
        return ReportStatus.PRELIMINARY
    is_later = bool(_items(document, "PredecessorDocumentsSequence"))
    return with_addenda(ReportStatus.CORRECTED if is_later else ReportStatus.FINAL, sections)


def _examination(document: Dataset) -> Iterator[str]:
    yield tags.text(document, "StudyDescription")
    for keyword in ("ProcedureCodeSequence", "PerformedProcedureCodeSequence"):
        yield _code(document, keyword)[0]
    for request in _items(document, "ReferencedRequestSequence"):
        yield tags.text(request, "RequestedProcedureDescription")
    for item in _items(document, "ContentSequence"):
        if _code(item)[1] in _PROCEDURE_CODES:
            yield _code(item, "ConceptCodeSequence")[0] or tags.text(item, "TextValue")


def _time(document: Dataset, value: str) -> datetime | None:
    """Parse a time, in the zone that the file states if the value has none of its own."""
    in_zone = values.compact_time(value + tags.text(document, "TimezoneOffsetFromUTC"))
    return in_zone or values.compact_time(value)
