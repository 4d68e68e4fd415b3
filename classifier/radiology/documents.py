"""Parsing of the reports that are posted to the API as plain JSON, FHIR or CDA."""

import json
from typing import Any

from classifier.radiology import bodies, cda, fhir, values
from classifier.radiology.incoming import BadMessage, IncomingReport, ReportStatus

PLAIN_FIELDS = ("report", "accession", "study_uid", "patient_id", "status", "examination", "issued_at")


def read_xml(data: bytes) -> list[IncomingReport]:
    return [cda.read(data)]


def read_json(data: bytes) -> list[IncomingReport]:
    """Read a FHIR resource, one report in the plain form, or a list of reports in the plain form."""
    values.check_size(data)
    try:
        return _read(_parsed(data), len(data))
    except RecursionError:
        raise BadMessage("The JSON is nested too deeply.") from None


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(values.decoded(data), strict=False)
    except ValueError:
        raise BadMessage("The body is not valid JSON.") from None


def _read(content: Any, size: int) -> list[IncomingReport]:
    if isinstance(content, dict) and "resourceType" in content:
        return fhir.read(content, size)
    if not isinstance(content, list):
        return [_plain(content, "The report")]
    if len(content) > values.MOST_REPORTS:
        raise BadMessage(values.TOO_MANY_REPORTS)
    return [_plain(each, f"Report {number}") for number, each in enumerate(content, 1)]


def _plain(content: Any, name: str) -> IncomingReport:
    """Parse one report in plain JSON.

    Unknown fields are rejected, because a misspelt `patient_id` would otherwise skip the patient check.
    """
    if not isinstance(content, dict) or not content.keys() <= set(PLAIN_FIELDS):
        raise BadMessage(f"{name} must be an object with no fields other than {', '.join(PLAIN_FIELDS)}.")
    for field, value in content.items():
        if not isinstance(value, str | None):
            raise BadMessage(f"{name} must have a string as its `{field}`.")
    given = {field: (content.get(field) or "").strip() for field in PLAIN_FIELDS}
    if not (values.one_line(given["accession"]) or values.one_line(given["study_uid"])):
        raise BadMessage(f"{name} needs an `accession` or a `study_uid`, so that it can be matched.")
    try:
        status = ReportStatus(given["status"].lower() or ReportStatus.FINAL)
    except ValueError:
        raise BadMessage(f"{name} must have one of {', '.join(ReportStatus)} as its `status`.") from None
    if not given["report"] and status != ReportStatus.WITHDRAWN:
        raise BadMessage(f"{name} needs its text in the field `report`.")
    issued_at = values.iso_time(given["issued_at"])
    if given["issued_at"] and not issued_at:
        raise BadMessage(f"{name} must have an ISO 8601 time as its `issued_at`.")
    body = bodies.from_text(given["report"])
    return IncomingReport(
        text=body.text,
        unreadable=body.unreadable,
        status=status,
        accessions=values.distinct([given["accession"]]),
        study_uids=values.distinct([given["study_uid"]]),
        patient_ids=values.distinct([given["patient_id"]]),
        examination=values.description([given["examination"]]),
        issued_at=issued_at,
    )
