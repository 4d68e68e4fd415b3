"""Reads the reports in an HL7 v2 ORU message: one for each OBR segment."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from classifier.radiology import bodies, values
from classifier.radiology.hl7 import observations
from classifier.radiology.hl7.segments import Segment, segments_of
from classifier.radiology.incoming import BadMessage, IncomingReport, ReportStatus
from classifier.radiology.sections import joined, with_addenda

# The most orders that one report may cover. There is a limit because the text is parsed once per order.
MOST_COMBINED = 20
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
    body: list[Segment] = field(default_factory=list)

    def is_combined_with(self, later: "_Order") -> bool:
        """Return whether this order shares one report with the next order, which carries the text."""
        is_combined = self.common is not None and self.common.value(1).upper() == "CN"
        return is_combined and not self.body and self.patient_ids == later.patient_ids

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
        elif order and segment.name == "OBX" and observations.is_part_of_the_body(segment):
            order.body.append(observations.with_whole_text(segment))
        elif order and segment.name in ("OBX", "ZDS", "IPC"):
            order.details.append(segment)
    if has_result and not orders:
        raise BadMessage("The ORU message has no OBR segment.")
    _share_combined_texts(orders)
    return [_report(each) for each in orders if not _is_only_a_notice(each)]


def _share_combined_texts(orders: list[_Order]) -> None:
    sharing = 1
    for later, earlier in pairwise(reversed(orders)):
        if not earlier.is_combined_with(later):
            sharing = 1
        elif (sharing := sharing + 1) > MOST_COMBINED:
            raise BadMessage(f"One report covers more than {MOST_COMBINED} orders. Send them separately.")
        else:
            earlier.body = later.body


def _is_only_a_notice(order: _Order) -> bool:
    """Return whether an order is marked final but has no text, and so must not replace the stored report."""
    return not order.body and _status_in(order.request, 25) == ReportStatus.FINAL


def _report(order: _Order) -> IncomingReport:
    request, imaging = order.request, order.all("IPC")
    status = _status(order)
    sections, failure = observations.read(list(filter(_counts, order.body)), request.components(4))
    if status in (ReportStatus.FINAL, ReportStatus.CORRECTED):
        status = with_addenda(status, sections)
    body = bodies.plain(joined(sections)) if sections else failure
    accessions = [request.value(18), *(each.value(1) for each in imaging), request.value(3)]
    accessions += [order.common.value(3) if order.common else "", request.value(20), request.value(2)]
    uids = [observations.study_uid(each) for each in order.all("OBX")]
    uids += [each.value(1) for each in order.all("ZDS")] + [each.value(3) for each in imaging]
    names = [name for number in (4, 44) for name in _procedure_names(request, number)]
    return IncomingReport(
        text=body.text,
        unreadable=body.unreadable,
        status=status,
        accessions=values.distinct(accessions),
        study_uids=values.distinct(uids),
        patient_ids=order.patient_ids,
        examination=values.description([*names, request.value(24), *(each.value(5) for each in imaging)]),
        issued_at=values.compact_time(request.value(22)),
        sent_at=order.sent_at,
    )


def _counts(part: Segment) -> bool:
    """Return whether an OBX segment is part of the report: not withdrawn, and not an unsigned addendum."""
    status = _status_in(part, 11)
    is_draft = status == ReportStatus.PRELIMINARY and observations.is_addendum(part)
    return not is_draft and status != ReportStatus.WITHDRAWN


def _procedure_names(request: Segment, number: int) -> list[str]:
    """Return the name, the code, and the alternative name and code of a coded field."""
    parts = request.components(number) + [""] * 4
    return [parts[1], parts[0], parts[4], parts[3]]


def _status_in(segment: Segment, number: int) -> ReportStatus | None:
    code = segment.value(number).upper()
    return _STATUSES.get(_SPELLED_OUT.get(code, code), ReportStatus.PRELIMINARY) if code else None


def _status(order: _Order) -> ReportStatus:
    """Return the report's status from OBR-25 and OBX-11. It is preliminary unless they show otherwise."""
    stated = _status_in(order.request, 25)
    of_parts = {_status_in(each, 11) for each in order.body} - {None}
    if stated == ReportStatus.WITHDRAWN or of_parts == {ReportStatus.WITHDRAWN}:
        return ReportStatus.WITHDRAWN
    of_parts -= {ReportStatus.WITHDRAWN}
    is_unfinished = of_parts == {ReportStatus.PRELIMINARY} if stated else ReportStatus.PRELIMINARY in of_parts
    if stated == ReportStatus.PRELIMINARY or is_unfinished or not (stated or of_parts):
        return ReportStatus.PRELIMINARY
    return ReportStatus.CORRECTED if ReportStatus.CORRECTED in (stated, *of_parts) else ReportStatus.FINAL
