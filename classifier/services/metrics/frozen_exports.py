"""Stores the rows behind a frozen report, so that its export changes only when a case is erased."""

import csv
import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from more_itertools import chunked

from classifier.models import Action, Case, Copy, Finding, FrozenExport, FrozenRows, Report, User
from classifier.services import blinding
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

CASES_AT_ONCE = 1000


class CaseLines(NamedTuple):
    """One case's lines of an export."""

    case: UUID
    text: str
    unblinds: bool
    """Whether these lines reveal a result that is hidden from reviewers who read blind."""
    has_result: bool = True


def csv_header(columns: Sequence[str]) -> str:
    """Return the header line. It starts with a byte order mark, which Excel needs to read it as UTF-8."""
    return "\N{BYTE ORDER MARK}" + csv_lines(columns, [dict(zip(columns, columns, strict=True))])


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    csv.writer(text := io.StringIO()).writerows(map(row.get, columns) for row in rows)
    return text.getvalue()


def sha256_of(header: str, lines: Iterable[CaseLines]) -> str:
    digest = hashlib.sha256(header.encode())
    for each in lines:
        digest.update(each.text.encode())
    return digest.hexdigest()


def save_with(report: Report, header: str, lines: Sequence[CaseLines], findings: Sequence[str]) -> None:
    """Save a new report and the rows of its export.

    The rows are saved first, in chunks, so that the case lock is never held for long enough to delay scoring.
    """
    report.export = FrozenExport.objects.create(
        header=header, cases=len(lines), sha256=sha256_of(header, lines)
    )
    report.export.findings.set(Finding.objects.filter(code__in=findings))
    for chunk in chunked(lines, CASES_AT_ONCE):
        with case_lock():
            keys = _keys_of([each.case for each in chunk])
            FrozenRows.objects.bulk_create(
                FrozenRows(
                    export=report.export, case_id=keys[each.case], text=each.text, has_result=each.has_result
                )
                for each in chunk
                if each.case in keys
            )
    with case_lock():
        report.save()
        blinding.note_new_report(report, (each.case for each in lines if each.unblinds))


def _keys_of(ids: Sequence[UUID]) -> dict[UUID, int]:
    """Map case UUIDs to primary keys. An erased case is omitted, and a merged one maps to the survivor."""
    joined = Copy.objects.filter(uuid__in=ids).values_list("uuid", "case")
    return dict(joined) | dict(Case.objects.filter(uuid__in=ids).values_list("uuid", "pk"))


def download(user: User, report: Report) -> Iterator[str]:
    """Record the download in the audit log, and return the report's CSV export in chunks."""
    blinding.disclose_report(user, report)
    if not (export := report.export):
        raise Refusal("This report was frozen by an earlier release, which did not store its rows.")
    event = audit.record(user, Action.EXPORTED, detail=f"The rows of report {report.uuid}, pseudonymised")

    def pieces() -> Iterator[str]:
        yield export.header
        rows, last = export.rows.order_by("pk").values_list("pk", "case__uuid", "text"), 0
        while chunk := list(rows.filter(pk__gt=last)[:CASES_AT_ONCE]):
            last = chunk[-1][0]
            audit.add_cases(event, (case for _, case, _ in chunk))
            yield "".join(text for _, _, text in chunk)

    return pieces()
