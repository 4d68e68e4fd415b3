from collections.abc import Sequence

from classifier.services.labels import planning
from classifier.services.labels.planning import Effect, PlannedRow


def label_report(planned: Sequence[PlannedRow], applied: bool, noun: str = "Row", of: str = "Labels") -> str:
    """Return a summary of a label import or its preview, for printing in a terminal.

    Rows are identified only by their number, because terminal output often ends up in a log and must not
    contain patient identifiers.
    """
    lines = [
        f"{noun} {each.row.number}: {each.effect.label}. {each.message}".strip()
        for each in planned
        if each.effect not in (Effect.SAME, Effect.NEW)
        or (each.effect == Effect.NEW and (each.message or not applied))
    ]
    counts = ", ".join(f"{count} {effect}" for effect, count in planning.tally(planned).items())
    return "\n".join(
        [*lines, f"{f'{of} imported' if applied else 'Nothing was written. Preview'}: {counts}."]
    )
