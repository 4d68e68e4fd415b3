from collections.abc import Sequence

from classifier.services.labels import label_import
from classifier.services.labels.label_import import Effect, PlannedRow


def label_report(planned: Sequence[PlannedRow], applied: bool, noun: str = "Row", of: str = "Labels") -> str:
    """By row number alone, since a terminal's output often ends up in a log."""
    lines = [
        f"{noun} {each.row.number}: {each.effect.label}. {each.message}".strip()
        for each in planned
        if each.effect not in (Effect.SAME, Effect.NEW) or (each.effect == Effect.NEW and not applied)
    ]
    counts = ", ".join(f"{count} {effect}" for effect, count in label_import.tally(planned).items())
    return "\n".join(
        [*lines, f"{f'{of} imported' if applied else 'Nothing was written. Preview'}: {counts}."]
    )
