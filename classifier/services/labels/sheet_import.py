"""Labels and scores share one preview. This is where they part."""

from classifier.models import User
from classifier.services.labels import label_import, score_import
from classifier.services.labels.label_import import PlannedRow
from classifier.sheets.label_sheets import Sheet
from classifier.sheets.score_sheets import ScoreSheet


def preview(user: User | None, sheet: Sheet) -> list[PlannedRow]:
    if isinstance(sheet, ScoreSheet):
        return score_import.preview(user, sheet)
    return label_import.preview(user, sheet.rows, sheet.choices.days)


def apply(user: User | None, sheet: Sheet, previewed: str = "") -> list[PlannedRow]:
    if isinstance(sheet, ScoreSheet):
        return score_import.apply(user, sheet, previewed)
    return label_import.apply(user, sheet.rows, sheet.choices.days, previewed=previewed)
