"""Reads FHIR DiagnosticReport resources of STU3, R4 or R5. A reference is never fetched."""

import json
from collections.abc import Iterator
from typing import Any

from classifier.radiology import bodies, markup, values
from classifier.radiology.bodies import Body
from classifier.radiology.incoming import BadMessage, IncomingReport, ReportStatus
from classifier.radiology.sections import IMPRESSION, Section, heading_for, is_short_answer, joined

Json = dict[str, Any]
_STATUSES = {
    "final": ReportStatus.FINAL,
    **dict.fromkeys(("amended", "corrected", "appended"), ReportStatus.CORRECTED),
    **dict.fromkeys(("cancelled", "entered-in-error"), ReportStatus.WITHDRAWN),
}
# Following references may read at most this multiple of the message's size, which keeps parsing time linear.
_MOST_GROWTH = 50


def read(resource: Json, size: int) -> list[IncomingReport]:
    """Return the reports in a DiagnosticReport or a Bundle, whose JSON was `size` bytes long."""
    if resource["resourceType"] not in ("DiagnosticReport", "Bundle"):
        raise BadMessage("The FHIR resource must be a DiagnosticReport, or a Bundle that holds one.")
    resources = _Resources(resource, size)
    found = [resource, *_objects(resource, "entry", "resource")]
    found = [each for each in found if each.get("resourceType") == "DiagnosticReport"]
    if len(found) > values.MOST_REPORTS:
        raise BadMessage(values.TOO_MANY_REPORTS)
    return [_report(each, resources, _text(resource, "timestamp")) for each in found]


def _at(value: Any, *path: str) -> list[Any]:
    """Return every value at this path as a list, since FHIR versions differ in which elements repeat."""
    found = [value]
    for name in path:
        children = (each.get(name) for each in found if isinstance(each, dict))
        found = [item for child in children for item in (child if isinstance(child, list) else [child])]
    return found


def _objects(value: Any, *path: str) -> list[Json]:
    return [each for each in _at(value, *path) if isinstance(each, dict)]


def _texts(value: Any, *path: str) -> list[str]:
    return [each for each in _at(value, *path) if isinstance(each, str) and each]


def _text(value: Any, *path: str) -> str:
    return next(iter(_texts(value, *path)), "")


def _names(value: Any, *path: str) -> list[str]:
    """Return the names of the CodeableConcepts at this path."""
    return _texts(value, *path, "text") + _texts(value, *path, "coding", "display")


class _Resources:
    """Resolves references to resources that came in the same message."""

    def __init__(self, message: Json, size: int) -> None:
        self._allowance = _MOST_GROWTH * size
        self._known: dict[str, Json] = {}
        self._contained: dict[str, Json] = {}
        for entry in _objects(message, "entry"):
            for resource in _objects(entry, "resource"):
                self._known[f"{_text(resource, 'resourceType')}/{_text(resource, 'id')}"] = resource
                self._known[_text(entry, "fullUrl")] = resource
        self._known.pop("", None)

    def enter(self, report: Json) -> None:
        self._contained = {f"#{_text(each, 'id')}": each for each in _objects(report, "contained")}

    def follow(self, resource: Json, *names: str) -> Iterator[Json]:
        for name in names:
            for address in _texts(resource, name, "reference"):
                address = address.partition("/_history/")[0]
                if found := self._contained.get(address) or self._known.get(address):
                    self._allowance -= len(json.dumps(found))
                    if self._allowance < 0:
                        raise BadMessage(
                            "The FHIR resources refer to each other too many times. Send fewer reports in "
                            "each message."
                        )
                    yield found


def _report(report: Json, resources: _Resources, bundled_at: str) -> IncomingReport:
    resources.enter(report)
    studies = list(resources.follow(report, "imagingStudy", "study"))
    identified = [report, *_objects(report, "basedOn"), *resources.follow(report, "basedOn")]
    identified += [*_objects(report, "imagingStudy"), *_objects(report, "study"), *studies]
    identified += [order for study in studies for order in _objects(study, "basedOn")]
    identifiers = _objects({"of": identified}, "of", "identifier")
    patients = [*_objects(report, "subject"), *resources.follow(report, "subject")]
    uids = [_text(each, "value") for each in identifiers if _text(each, "system") == "urn:dicom:uid"]
    uids += _texts({"of": studies}, "of", "uid")
    names = _names(report, "code") or _texts(report, "code", "coding", "code")
    body = _body(report, resources)
    return IncomingReport(
        text=body.text,
        unreadable=body.unreadable,
        status=_STATUSES.get(_text(report, "status"), ReportStatus.PRELIMINARY),
        accessions=values.distinct(
            _texts({"of": studies}, "of", "accession", "value") + _accessions(identifiers)
        ),
        study_uids=values.distinct(each.removeprefix("urn:oid:") for each in uids),
        patient_ids=values.distinct(_texts({"of": patients}, "of", "identifier", "value")),
        examination=values.description(names + _texts(report, "category", "coding", "code")),
        issued_at=values.iso_time(_text(report, "issued")),
        sent_at=values.iso_time(_text(report, "meta", "lastUpdated") or bundled_at),
    )


def _accessions(identifiers: list[Json]) -> list[str]:
    """Return the accession numbers, or else the filler order numbers and untyped identifiers."""
    stated, possible = [], []
    for each in identifiers:
        kinds, system = _texts(each, "type", "coding", "code"), _text(each, "system")
        if "ACSN" in kinds or "accession" in " ".join([system, *_names(each, "type")]).lower():
            stated.append(_text(each, "value"))
        elif "FILL" in kinds or not (kinds or system == "urn:dicom:uid"):
            possible.append(_text(each, "value"))
    return stated or possible


def _body(report: Json, resources: _Resources) -> Body:
    """Return the most complete readable text of the report, adding the conclusion if that text lacks it."""
    forms = [_attachment(each) for each in _objects(report, "presentedForm")]
    sections = [Section("", text) for text in dict.fromkeys(each.text for each in forms if each.text)]
    sections = sections or list(_observations(report, resources))
    # A generated narrative only repeats the other elements, so it cannot stand in for an attached report.
    if not sections and not (forms and _text(report, "text", "status") in ("generated", "empty")):
        sections = [Section("", markup.html_to_text(_text(report, "text", "div")))]
    conclusion = _text(report, "conclusion")
    if " ".join(conclusion.split()) not in " ".join(joined(sections).split()):
        sections.append(Section(IMPRESSION, conclusion))
    text = joined(sections)
    return bodies.plain(text) if text else bodies.why_none_is_readable(forms)


def _attachment(attachment: Json) -> Body:
    media_type, data = _text(attachment, "contentType"), _text(attachment, "data")
    return bodies.from_base64(data, media_type) if data else bodies.reference_to(media_type)


def _observations(report: Json, resources: _Resources) -> Iterator[Section]:
    waiting, seen = list(resources.follow(report, "result"))[::-1], set()
    while waiting:
        observation = waiting.pop()
        if id(observation) in seen or _STATUSES.get(_text(observation, "status")) == ReportStatus.WITHDRAWN:
            continue
        seen.add(id(observation))
        waiting += list(resources.follow(observation, "hasMember"))[::-1]
        for part in (observation, *_objects(observation, "component")):
            names = _names(part, "code")
            heading = heading_for(*names, *_texts(part, "code", "coding", "code"))
            if value := _value(part):
                is_answer = names and not heading and is_short_answer(value)
                yield Section(heading, f"{names[0]}: {value}" if is_answer else value)


def _value(observation: Json) -> str:
    if isinstance(answer := observation.get("valueBoolean"), bool):
        return "yes" if answer else "no"
    stated = _texts(observation, "valueString") + _texts(observation, "valueMarkdown")
    return next(iter(stated + _names(observation, "valueCodeableConcept")), "")
