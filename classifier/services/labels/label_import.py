"""Confirmed labels and PCR results from a sheet: what each row would do, and then doing it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field

from django.db.models import TextChoices

from classifier.models import Answer, Batch, Case, ConfirmedBy, LabelSheet, Reference, User
from classifier.services.labels.label_matching import Ambiguous, Matcher, NoMatch
from classifier.services.reading import exposure, references
from classifier.services.shared.locks import case_lock, fresh
from classifier.sheets.label_sheets import SheetRow

BLIND_PCR = (
    "You have not read this case, so a PCR result that it may have is not compared. "
    "Importing sets it, and counts as seeing the case's result."
)


class Effect(TextChoices):
    NEW = "new", "New"
    CHANGE = "change", "Change"
    SAME = "same", "No change"
    CONFLICT = "conflict", "Conflict"
    UNMATCHED = "unmatched", "No match"
    PROBLEM = "problem", "Problem"


WRITING = (Effect.NEW, Effect.CHANGE)


@dataclass
class PlannedRow:
    row: SheetRow
    effect: Effect
    message: str = ""
    cases: list[Case] = field(default_factory=list)

    @property
    def key(self) -> str:
        return self.row.case_id or self.row.file_name or self.row.accession

    @property
    def open_cases(self) -> list[Case]:
        """Naming any other would tie a file name to a film that the user is to read blind."""
        return [case for case in self.cases if case.is_open]


def keep_for_preview(user: User, rows: Sequence[SheetRow]) -> LabelSheet:
    return LabelSheet.objects.create(user=user, rows=[asdict(row) for row in rows])


def rows_of(sheet: LabelSheet) -> list[SheetRow]:
    return [SheetRow(**row) for row in sheet.rows]


def tally(planned: Sequence[PlannedRow]) -> dict[str, int]:
    counts = Counter(row.effect for row in planned)
    return {effect.value: counts[effect] for effect in Effect}


def preview(user: User | None, rows: Sequence[SheetRow], within: Batch | None = None) -> list[PlannedRow]:
    cases = Case.objects.visible_to(user) if user else Case.objects.all()
    matcher = Matcher(
        cases.in_batch(within.pk) if within else cases, [row for row in rows if not row.problem]
    )
    # The messages quote confirmed labels and PCR results.
    with exposure.disclosing_all(user) if user else nullcontext():
        planned = [_plan_row(matcher, row, blind=user is not None) for row in rows]
    _mark_contradictions(planned)
    return planned


def apply(user: User | None, rows: Sequence[SheetRow], within: Batch | None = None) -> list[PlannedRow]:
    """Writes the new and changed rows. A reviewer's label is never replaced."""
    planned = preview(user, rows, within)
    for each in planned:
        if each.effect in WRITING:
            for case in each.cases:
                _write(user, case, each.row)
    return planned


@case_lock()
def _write(user: User | None, case: Case, row: SheetRow) -> None:
    case = fresh(case)
    if row.pcr:
        if user:
            exposure.reveal(user, Case.objects.filter(pk=case.pk))
        references.import_reference(user, case, Reference.Source.PCR, row.pcr)
    if row.label and row.label != case.confirmed_label and case.confirmed_by in ("", ConfirmedBy.IMPORT):
        references.import_label(user, case, row.label)


def _plan_row(matcher: Matcher, row: SheetRow, blind: bool) -> PlannedRow:
    if row.problem:
        return PlannedRow(row, Effect.PROBLEM, row.problem)
    try:
        cases = matcher.cases(row)
    except NoMatch as error:
        return PlannedRow(row, Effect.UNMATCHED, str(error))
    except Ambiguous as error:
        return PlannedRow(row, Effect.PROBLEM, str(error))
    effects = [effect for case in cases for effect in _effects(case, row, hidden=blind and not case.is_open)]
    for weightiest in (Effect.CONFLICT, Effect.CHANGE, Effect.NEW):
        if messages := [message for effect, message in effects if effect == weightiest]:
            return PlannedRow(row, weightiest, " ".join(dict.fromkeys(messages)).strip(), cases)
    return PlannedRow(row, Effect.SAME, cases=cases)


def _effects(case: Case, row: SheetRow, hidden: bool) -> list[tuple[Effect, str]]:
    effects = []
    if row.label and not case.confirmed_label:
        effects.append((Effect.NEW, ""))
    elif row.label and row.label != case.confirmed_label:
        before = Answer(case.confirmed_label).label
        if case.confirmed_by == ConfirmedBy.IMPORT:
            effects.append((Effect.CHANGE, f"Replaces the imported label {before}."))
        else:
            effects.append((Effect.CONFLICT, f"Reviewers confirmed {before}. Correct it on the case's page."))
    if row.pcr and hidden:
        effects.append((Effect.NEW, BLIND_PCR))
    elif row.pcr and row.pcr != case.pcr:
        effects.append((Effect.CHANGE, f"Replaces PCR {case.pcr}.") if case.pcr else (Effect.NEW, ""))
    return effects


def _mark_contradictions(planned: Sequence[PlannedRow]) -> None:
    for column in ("label", "pcr"):
        said: defaultdict[int, dict[str, int]] = defaultdict(dict)
        speaking = [each for each in planned if getattr(each.row, column)]
        for each in speaking:
            for case in each.cases:
                said[case.pk].setdefault(getattr(each.row, column), each.row.number)
        for each in speaking:
            own = getattr(each.row, column)
            others = [row for case in each.cases for word, row in said[case.pk].items() if word != own]
            if others:
                each.effect, each.message = (
                    Effect.CONFLICT,
                    f"Row {others[0]} says otherwise of the same film.",
                )
