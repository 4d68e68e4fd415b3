"""Reads a radiology report from a CDA document, such as a C-CDA or DICOM PS3.20 imaging report."""

import re

from classifier.radiology import bodies, narrative, values
from classifier.radiology.incoming import IncomingReport, ReportStatus
from classifier.radiology.narrative import Element

_STUDY = "113014"
_GENERIC_TITLE = re.compile(r"(\W|diagnostic|imaging|radiology|final|report|results?|study|document)*+", re.I)


def read(data: bytes) -> IncomingReport:
    values.check_size(data)
    document = narrative.parse(values.decoded(data))
    body = bodies.from_cda(document)
    made_at = _attributes(document, "effectiveTime", "value")
    signed_at = _attributes(document, "legalAuthenticator/time", "value")
    return IncomingReport(
        text=body.text,
        unreadable=body.unreadable,
        status=_status(document),
        accessions=values.distinct(
            _attributes(document, "inFulfillmentOf/order/accessionNumber", "extension")
            or _attributes(document, "inFulfillmentOf/order/id", "extension")
        ),
        study_uids=values.distinct(_study_uids(document)),
        patient_ids=values.distinct(_attributes(document, "recordTarget/patientRole/id", "extension")),
        examination=_examination(document),
        issued_at=next(filter(None, map(values.compact_time, signed_at + made_at)), None),
        sent_at=next(filter(None, map(values.compact_time, made_at)), None),
    )


def _attributes(element: Element, path: str, name: str) -> list[str]:
    return [value for each in element.iterfind(path) if (value := each.get(name))]


def _status(document: Element) -> ReportStatus:
    if {"nullified", "cancelled", "aborted"} & set(_attributes(document, "statusCode", "code")):
        return ReportStatus.WITHDRAWN
    if document.find("legalAuthenticator") is None and document.find("authenticator") is None:
        return ReportStatus.PRELIMINARY
    relations = _attributes(document, "relatedDocument", "typeCode")
    if "RPLC" in relations:
        return ReportStatus.CORRECTED
    return ReportStatus.ADDENDUM if "APND" in relations else ReportStatus.FINAL


def _study_uids(document: Element) -> list[str]:
    """Return the UIDs of the reported studies. The object catalogue may also list earlier studies."""
    ids = document.findall("documentationOf/serviceEvent/id")
    if uids := [each.get("root", "") for each in ids if "extension" not in each.attrib]:
        return uids
    studies = [act for act in document.iter("act") if _STUDY in _attributes(act, "code", "code")]
    return _attributes(studies[0], "id", "root") if len(studies) == 1 else []


def _examination(document: Element) -> str:
    """Return the title, which the radiologist saw and signed, unless it names no examination."""
    title = values.one_line(document.findtext("title", ""))
    if not _GENERIC_TITLE.fullmatch(title):
        return title
    paths = ("code", "code/translation", "translation")
    return values.description(
        name
        for path in paths
        for name in _attributes(document, f"documentationOf/serviceEvent/{path}", "displayName")
    )
