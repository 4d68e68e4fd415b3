"""Reads the reports in an HL7 v2 ORU message: one for each OBR segment."""

from dataclasses import dataclass, field
from datetime import datetime

from classifier.radiology import bodies, values
from classifier.radiology.hl7 import observations
from classifier.radiology.hl7.segments import Segment, segments_of
from classifier.radiology.incoming import BadMessage, IncomingReport, ReportStatus
from classifier.radiology.sections import joined, with_addenda

_STATUSES = {
    **dict.fromkeys("FU", ReportStatus.FINAL),
    "C": ReportStatus.CORRECTED,
    **dict.fromkeys("XWD", ReportStatus.WITHDRAWN),
}
_SPELLED_OUT = {"FINAL": "F", "CORRECTED": "C"}


@dataclass
class _Order:
    request: Segment
    common: Segment | None
    patient_ids: tuple[str, ...]
    sent_at: datetime | None
    details: list[Segment] = field(default_factory=list)

    def all(self, name: str) -> list[Segment]:
        return [each for each in self.details if each.name == name]


def read(data: bytes) -> list[IncomingReport]:
    """Return the reports in a message. The list is empty for a message of another type, such as ADT."""
    values.check_size(data)
    orders: list[_Order] = []
    order: _Order | None = None
    common: Segment | None = None
    patient_ids: tuple[str, ...] = ()
    sent_at, is_result, has_result = None, False, False
    for segment in segments_of(data):
        if segment.name == "MSH":
            if not segment.value(9):
                raise BadMessage("The message has no type in MSH-9.")
            is_result = segment.value(9).upper().startswith("ORU")
            has_result |= is_result
            order, common, patient_ids, sent_at = None, None, (), values.compact_time(segment.value(7))
        elif not is_result:
            continue
        elif segment.name == "PID":
            order, common = None, None
            patient_ids = values.distinct(segment.repeats(3) + segment.repeats(2) + segment.repeats(4))
        elif segment.name == "ORC":
            common = segment
        elif segment.name == "OBR":
            if len(orders) == values.MOST_REPORTS:
                raise BadMessage(values.TOO_MANY_REPORTS)
            order, common = _Order(segment, common, patient_ids, sent_at), None
            orders.append(order)
        elif order and segment.name in ("OBX", "ZDS", "IPC"):
            order.details.append(segment)
    if has_result and not orders:
        raise BadMessage("The ORU message has no OBR segment.")
    return [_report(each) for each in orders if not _is_only_a_notice(each)]


def _is_only_a_notice(order: _Order) -> bool:
    """Return whether an order only announces that its report is final, which must not replace that report."""
    has_body = any(map(observations.is_part_of_the_body, order.all("OBX")))
    return not has_body and _status_in(order.request, 25) == ReportStatus.FINAL


def _report(order: _Order) -> IncomingReport:
    request, imaging = order.request, order.all("IPC")
    parts = list(filter(observations.is_part_of_the_body, order.all("OBX")))
    status = _status(order, parts)
    kept = [each for each in parts if _status_in(each, 11) != ReportStatus.WITHDRAWN]
    sections, failure = observations.read(kept, request.components(4))
    if status in (ReportStatus.FINAL, ReportStatus.CORRECTED):
        status = with_addenda(status, sections)
    body = bodies.plain(joined(sections)) if sections else failure
    accessions = [request.value(18), *(each.value(1) for each in imaging), request.value(3)]
    uids = [observations.study_uid(each) for each in order.all("OBX")]
    uids += [each.value(1) for each in order.all("ZDS")] + [each.value(3) for each in imaging]
    names = [name for number in (4, 44) for name in _procedure_names(request, number)]
    return IncomingReport(
        text=body.text,
        unreadable=body.unreadable,
        status=status,
        accessions=values.distinct([*accessions, order.common.value(3) if order.common else ""]),
        study_uids=values.distinct(uids),
        patient_ids=order.patient_ids,
        examination=values.description([*names, request.value(24), *(each.value(5) for each in imaging)]),
        issued_at=values.compact_time(request.value(22)),
        sent_at=order.sent_at,
    )


def _procedure_names(request: Segment, number: int) -> list[str]:
    """Return the name, the code, and the alternative name and code of a coded field."""
    parts = request.components(number) + [""] * 4
    return [parts[1], parts[0], parts[4], parts[3]]


def _status_in(segment: Segment, number: int) -> ReportStatus | None:
    code = segment.value(number).upper()
    return _STATUSES.get(_SPELLED_OUT.get(code, code), ReportStatus.PRELIMINARY) if code else None


def _status(order: _Order, parts: list[Segment]) -> ReportStatus:
    """Combine OBR-25 with OBX-11. A report that neither calls final is preliminary."""
    stated = _status_in(order.request, 25)
    of_parts = {_status_in(each, 11) for each in parts} - {None}
    if stated == ReportStatus.WITHDRAWN or of_parts == {ReportStatus.WITHDRAWN}:
        return ReportStatus.WITHDRAWN
    of_parts -= {ReportStatus.WITHDRAWN}
    is_unfinished = of_parts == {ReportStatus.PRELIMINARY} if stated else ReportStatus.PRELIMINARY in of_parts
    if stated == ReportStatus.PRELIMINARY or is_unfinished or not (stated or of_parts):
        return ReportStatus.PRELIMINARY
    return ReportStatus.CORRECTED if ReportStatus.CORRECTED in (stated, *of_parts) else ReportStatus.FINAL
