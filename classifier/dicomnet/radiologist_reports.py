"""Reads a radiologist's report from a DICOM structured report (SR).

An SR that a machine wrote is ignored here, because using it as a reference would measure one model against
another.
"""

from collections.abc import Iterator
from datetime import datetime

from pydicom.dataset import Dataset

from classifier.dicomnet.structured_reports import (
    Author,
    Item,
    TooComplex,
    author_of,
    code_of,
    content_of,
    items,
)
from classifier.dicomnet.tables import REPORT_CLASSES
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

_PROCEDURE_CODES = {"121058", "122142", "123014"}  # The procedure, the modality and the target region.


def read(data: bytes) -> IncomingReport | None:
    """Return the report in a DICOM file, or None if the file is not an SR that a person wrote."""
    with silence:
        document = header_of(data)
        if tags.text(document, "SOPClassUID") not in REPORT_CLASSES:
            return None
        try:
            root = content_of(document)
        except TooComplex:
            return None
        if author_of(root) != Author.PERSON:
            return None
        sections = list(_sections(root))
        damaged = bodies.Body(unreadable=Unreadable.DAMAGED)
        body = damaged if root.is_damaged else bodies.plain(joined(sections))
        stated = [document, *items(document, "ReferencedRequestSequence")]
        patients = [document, *items(document, "OtherPatientIDsSequence")]
        made_at = _time(document, tags.text(document, "ContentDate") + tags.text(document, "ContentTime"))
        verifiers = items(document, "VerifyingObserverSequence")
        signed = (tags.text(each, "VerificationDateTime") for each in verifiers)
        return IncomingReport(
            text=body.text,
            unreadable=body.unreadable,
            status=_status(document, sections),
            accessions=values.distinct(tags.text(each, "AccessionNumber") for each in stated),
            study_uids=values.distinct(tags.text(each, "StudyInstanceUID") for each in stated),
            patient_ids=values.distinct(tags.text(each, "PatientID") for each in patients),
            examination=values.description(_examination(root)),
            issued_at=_time(document, max(signed, default="")) or made_at,
            sent_at=made_at,
        )


def _sections(root: Item) -> Iterator[Section]:
    """Yield the text of each content item, with the heading of the section that it belongs to."""
    waiting = [(root, "")]
    while waiting:
        item, outer = waiting.pop()
        name, own_heading = item.name.meaning, heading_for(item.name.meaning, item.name.value)
        heading = outer if outer in (ADDENDUM, *BACKGROUND) else own_heading or outer
        if item.kind == "TEXT":
            value = str(tags.value(item.dataset, "TextValue") or "")
            value = bodies.from_text(value).text or value
        else:
            value = item.code.meaning if item.kind == "CODE" else ""
        if value.strip():
            is_answer = name and not own_heading and is_short_answer(value)
            yield Section(heading, f"{name}: {value}" if is_answer else value)
        for child in reversed(item.children):
            if child.relationship in ("CONTAINS", "HAS PROPERTIES"):
                waiting.append((child, heading))


def _status(document: Dataset, sections: list[Section]) -> ReportStatus:
    is_signed = (
        tags.text(document, "VerificationFlag") == "VERIFIED"
        and tags.text(document, "CompletionFlag") == "COMPLETE"
        and tags.text(document, "PreliminaryFlag") != "PRELIMINARY"
    )
    if not is_signed:
        return ReportStatus.PRELIMINARY
    is_later = bool(items(document, "PredecessorDocumentsSequence"))
    return with_addenda(ReportStatus.CORRECTED if is_later else ReportStatus.FINAL, sections)


def _examination(root: Item) -> Iterator[str]:
    document = root.dataset
    yield tags.text(document, "StudyDescription")
    for keyword in ("ProcedureCodeSequence", "PerformedProcedureCodeSequence"):
        yield code_of(document, keyword).meaning
    for request in items(document, "ReferencedRequestSequence"):
        yield tags.text(request, "RequestedProcedureDescription")
    yield from (item.text for item in root.children if item.name.value in _PROCEDURE_CODES)


def _time(document: Dataset, value: str) -> datetime | None:
    """Parse a date and time, using the file's time zone offset if the value does not include one."""
    in_zone = values.compact_time(value + tags.text(document, "TimezoneOffsetFromUTC"))
    return in_zone or values.compact_time(value)
