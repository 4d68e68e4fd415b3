"""Stores a label or score sheet after its preview, and ensures that the import matches the preview."""

from collections.abc import Sequence
from dataclasses import asdict

from classifier.models import LabelSheet, User
from classifier.services.labels import label_import, planning, score_import
from classifier.services.labels.planning import Effect, PlannedRow
from classifier.services.shared.errors import Refusal
from classifier.sheets.columns import COLUMNS, spellings_of, table_of
from classifier.sheets.label_sheets import Choices, Sheet
from classifier.sheets.score_models import OutsideModel, Target
from classifier.sheets.score_sheets import ScoreSheet
from classifier.sheets.tables import Table

# `LabelSheet.previewed` holds this instead of a digest once all of the sheet's rows are written.
APPLIED = "applied"
CHANGED = "Cases or choices have changed since the preview, so nothing was imported. Preview the sheet again."
CHANGED_AFTERWARDS = "This changed after the sheet was imported. Preview the sheet again to import it."


def label_table(data: bytes) -> Table:
    return table_of(data, COLUMNS, spellings_of(label_import.finding_names()))


def read_labels(data: bytes, choices: Choices) -> Sheet:
    """Read a label sheet that may have a column for any of this site's findings."""
    return Sheet.read(data, choices, findings=label_import.finding_names())


def keep_for_preview(
    user: User, table: Table, choices: Choices, model: OutsideModel | None = None
) -> LabelSheet:
    stored = {"header": table.header, "header_row": table.header_row, "rows": table.rows}
    return LabelSheet.objects.create(
        user=user, choices=asdict(choices), model=model and asdict(model), **stored
    )


def choose(stored: LabelSheet, choices: Choices, model: OutsideModel | None = None) -> None:
    LabelSheet.objects.filter(pk=stored.pk).update(choices=asdict(choices), model=model and asdict(model))


def sheet_of(stored: LabelSheet) -> Sheet:
    table, choices = Table(stored.header, stored.rows, stored.header_row), Choices(**stored.choices)
    if not stored.model:
        return Sheet(table, choices, findings=label_import.finding_names())
    targets = [Target(**each) for each in stored.model["targets"]]
    return ScoreSheet(table, choices, OutsideModel(**stored.model | {"targets": targets}))


def preview(user: User | None, sheet: Sheet) -> list[PlannedRow]:
    if isinstance(sheet, ScoreSheet):
        return score_import.preview(user, sheet)
    return label_import.preview(user, sheet.rows, sheet.choices.days)


def apply(user: User | None, sheet: Sheet) -> list[PlannedRow]:
    """Store what is new or changed, without a preview."""
    planned = preview(user, sheet)
    _write(user, sheet, planned)
    return planned


def preview_stored(stored: LabelSheet, sheet: Sheet) -> list[PlannedRow]:
    """Preview a stored sheet, and save a digest of the changes shown."""
    planned = preview(stored.user, sheet)
    _promise(stored, planning.digest(planned))
    return planned


def apply_stored(stored: LabelSheet, sheet: Sheet, previewed: str = "") -> list[PlannedRow]:
    """Write the changes shown by the latest preview, or by the preview whose digest is `previewed`.

    Raise `Refusal` if the import would now make different changes. Calling this again finishes an interrupted
    import. After a complete import it writes nothing.
    """
    planned, promised = preview(stored.user, sheet), previewed or stored.previewed
    writes, outcome = [part for row in planned for part in row.writes], planning.digest_of_outcome(planned)
    if promised == APPLIED:
        for part in writes:
            part.become(Effect.IGNORED, CHANGED_AFTERWARDS)
        return planned
    if writes and promised not in (planning.digest(planned), outcome):
        raise Refusal(CHANGED)
    _promise(stored, outcome)
    _write(stored.user, sheet, planned)
    _promise(stored, APPLIED)
    return planned


def _promise(stored: LabelSheet, digest: str) -> None:
    if stored.previewed != digest:
        stored.previewed = digest
        LabelSheet.objects.filter(pk=stored.pk).update(previewed=digest)


def _write(user: User | None, sheet: Sheet, planned: Sequence[PlannedRow]) -> None:
    if isinstance(sheet, ScoreSheet):
        score_import.write(user, sheet.model, planned)
    else:
        label_import.write(user, planned)
