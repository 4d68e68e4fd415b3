"""Stores a sheet of radiology reports between its preview and its import, and clears it afterwards."""

import json
from dataclasses import asdict, dataclass, field, replace

import zstandard
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import LabelSheet, SiteSettings, User
from classifier.services.labels import report_import
from classifier.services.labels.report_import import STORED, RowResult
from classifier.services.labels.sheet_import import APPLIED
from classifier.services.shared.errors import Refusal
from classifier.sheets.label_sheets import Choices
from classifier.sheets.report_sheets import ReportSheet
from classifier.sheets.tables import Table

# `LabelSheet.previewed` holds this from the start of an import until it is complete.
STARTED = "started"
GONE = (
    "The uploaded sheet has been deleted, because it expired or a patient was erased. Upload it again. "
    "Any reports that were already imported will be skipped."
)
LONGEST_HEADING = 200
MOST_WORDS = 200


@dataclass(frozen=True)
class Preview:
    """The preview shown by the page or the API. It is stored because parsing a large sheet takes seconds."""

    headings: list[str] = field(default_factory=list)
    header_row: int = 1
    columns: dict[str, str] = field(default_factory=dict)
    obstacle: str = ""
    unclear: dict[str, int] = field(default_factory=dict)
    date_order: str = ""
    counts: dict[str, int] = field(default_factory=dict)
    rows: list[RowResult] = field(default_factory=list)

    @classmethod
    def of(cls, sheet: ReportSheet, rows: list[RowResult]) -> "Preview":
        headings = [name[:LONGEST_HEADING] for name in sheet.table.names]
        unclear = dict(sheet.unclear.most_common(MOST_WORDS))
        about = (headings, sheet.table.header_row, sheet.columns, sheet.obstacle, unclear, sheet.date_order)
        return cls(*about, report_import.tally(rows), rows)

    @property
    def ignored(self) -> list[str]:
        return [name for name in self.headings if name not in self.columns.values()]

    @property
    def to_store(self) -> int:
        return sum(self.counts.get(outcome, 0) for outcome in STORED)


def keep_for_preview(user: User, sheet: ReportSheet) -> LabelSheet:
    return LabelSheet.objects.create(
        user=user,
        of_radiology_reports=True,
        rows=[],
        choices=asdict(sheet.choices),
        report_outcomes=vars(Preview.of(sheet, report_import.preview(sheet))),
        packed_table=zstandard.compress(json.dumps(_as_list(sheet.table)).encode(), 1),
    )


def unfinished(user: User) -> QuerySet[LabelSheet]:
    """Return the user's imports that are still running or were interrupted."""
    started = LabelSheet.objects.of_reports().filter(user=user, previewed=STARTED)
    return started.only("uuid", "created_at").order_by("pk")


def _as_list(table: Table) -> list[object]:
    return [table.header, table.rows, table.header_row, table.short_rows]


def preview_of(stored: LabelSheet) -> Preview:
    """Return the latest preview or, once the sheet is imported, its columns and counts."""
    preview = Preview(**stored.report_outcomes or {})
    return replace(preview, rows=list(map(RowResult._make, preview.rows)))


def _sheet(stored: LabelSheet, choices: Choices) -> ReportSheet | None:
    """Read the stored sheet, or return None if it has been imported."""
    packed = LabelSheet.objects.filter(pk=stored.pk).values_list("packed_table", flat=True).first()
    if packed is None:
        raise Refusal(GONE)
    return ReportSheet(Table(*json.loads(zstandard.decompress(packed))), choices) if packed else None


def choose(stored: LabelSheet, choices: Choices) -> None:
    """Preview the sheet again with these choices, unless its import has started."""
    if not stored.previewed and (sheet := _sheet(stored, choices)):
        preview = Preview.of(sheet, report_import.preview(sheet))
        waiting = LabelSheet.objects.filter(pk=stored.pk, previewed="")
        waiting.update(choices=asdict(choices), report_outcomes=vars(preview))


def apply_stored(stored: LabelSheet) -> Preview:
    """Import the sheet with the choices made in its preview, and return the outcome of its rows.

    Calling this again finishes an interrupted import. After a complete import it writes nothing.
    """
    row = LabelSheet.objects.filter(pk=stored.pk)
    if not (sheet := _sheet(stored, Choices(**stored.choices))):
        stored.refresh_from_db(fields=["report_outcomes"])
        return preview_of(stored)
    if sheet.obstacle:
        raise Refusal(sheet.obstacle)
    with transaction.atomic():
        # Resetting `created_at` keeps the sheet from expiring during its import.
        if row.filter(previewed="").update(previewed=STARTED, created_at=timezone.now()):
            report_import.record(stored.user, sheet)

    def stop_if_erased() -> None:
        if not row.exists():
            raise Refusal(GONE)

    done = Preview.of(sheet, report_import.write(stored.user, sheet, stop_if_erased))
    kept = Preview(columns=done.columns, counts=done.counts)
    with transaction.atomic():
        row.filter(previewed=STARTED).update(
            previewed=APPLIED, packed_table=b"", choices={}, report_outcomes=vars(kept)
        )
        SiteSettings.objects.update(log_holds_erased=True)
    return done
