"""Confirmed labels and PCR results from a sheet: what each row would do, and then doing it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field

from django.db.models import TextChoices
from more_itertools import chunked

from classifier.models import Answer, Batch, Case, ConfirmedBy, LabelSheet, Reference, User
from classifier.services import blinding
from classifier.services.labels.label_matching import Ambiguous, Matcher, NoMatch
from classifier.services.reading import references
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.sheets.label_sheets import DEFAULT_DAYS, Choices, Sheet, SheetRow
from classifier.sheets.score_sheets import OutsideModel, ScoreSheet
from classifier.sheets.tables import Table

ROWS_AT_ONCE = 400
BLIND_PCR = (
    "You have not read this case, so a PCR result that it may have is not compared. "
    "Importing sets it, and counts as seeing the case's result."
)


class Effect(TextChoices):
    """Those that need attention come first."""

    PROBLEM = "problem", "Problem"
    CONFLICT = "conflict", "Conflict"
    UNMATCHED = "unmatched", "No match"
    IGNORED = "ignored", "Ignored"
    CHANGE = "change", "Change"
    NEW = "new", "New"
    SAME = "same", "No change"


WRITING = (Effect.NEW, Effect.CHANGE)
TROUBLE = (Effect.PROBLEM, Effect.CONFLICT, Effect.UNMATCHED)


@dataclass
class Part:
    """What a row's label, PCR result or score does to one case."""

    case: Case
    source: str
    value: str
    effect: Effect
    message: str = ""


PartsOf = Callable[[SheetRow, Case], list[Part]]


@dataclass
class PlannedRow:
    row: SheetRow
    cases: list[Case] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    # For a row without parts.
    fate: Effect = Effect.SAME
    why: str = ""

    @property
    def effect(self) -> Effect:
        """The weightiest of its parts' effects. A part that gives way to a nearer test weighs least."""
        effects = {part.effect for part in self.parts}
        order = (Effect.CONFLICT, Effect.CHANGE, Effect.NEW, Effect.SAME, Effect.IGNORED)
        return next((each for each in order if each in effects), self.fate)

    @property
    def writes(self) -> list[Part]:
        return [part for part in self.parts if part.effect in WRITING]

    @property
    def message(self) -> str:
        messages = [self.why, *(part.message for part in self.parts)]
        if self.effect == Effect.CONFLICT and self.writes:
            messages.append("The rest of the row is imported.")
        return " ".join(filter(None, dict.fromkeys(messages)))

    @property
    def key(self) -> str:
        row = self.row
        return row.case_id or row.file_name or row.accession or row.cells.get("accession") or row.patient_id

    @property
    def open_cases(self) -> list[Case]:
        """Naming any other would tie a file name to a film that the user is to read blind."""
        return [case for case in self.cases if case.is_open]


def keep_for_preview(
    user: User, table: Table, choices: Choices, model: OutsideModel | None = None
) -> LabelSheet:
    stored = {"header": table.header, "header_row": table.header_row, "rows": table.rows}
    return LabelSheet.objects.create(
        user=user, choices=asdict(choices), model=model and asdict(model), **stored
    )


def choose(stored: LabelSheet, choices: Choices) -> None:
    LabelSheet.objects.filter(pk=stored.pk).update(choices=asdict(choices))


def sheet_of(stored: LabelSheet) -> Sheet:
    table, choices = Table(stored.header, stored.rows, stored.header_row), Choices(**stored.choices)
    return ScoreSheet(table, choices, OutsideModel(**stored.model)) if stored.model else Sheet(table, choices)


def tally(planned: Sequence[PlannedRow]) -> dict[str, int]:
    counts = Counter(row.effect for row in planned)
    return {effect.value: counts[effect] for effect in Effect}


def digest(planned: Sequence[PlannedRow]) -> str:
    """Names all that a preview promised to write."""
    writes = [
        (part.case.pk, part.source, part.value, part.effect.value) for row in planned for part in row.writes
    ]
    return hashlib.sha256(repr(sorted(writes)).encode()).hexdigest()


def preview(
    user: User | None, rows: Sequence[SheetRow], days: int = DEFAULT_DAYS, within: Batch | None = None
) -> list[PlannedRow]:
    def parts_of(row: SheetRow, case: Case) -> list[Part]:
        label = [_label_part(case, row.label)] if row.label else []
        return label + ([_pcr_part(case, row.pcr, hidden=bool(user) and not case.is_open)] if row.pcr else [])

    return plan(user, rows, parts_of, days, within)


def plan(
    user: User | None,
    rows: Sequence[SheetRow],
    parts_of: PartsOf,
    days: int = DEFAULT_DAYS,
    within: Batch | None = None,
) -> list[PlannedRow]:
    cases = blinding.visible_cases(user) if user else Case.objects.all()
    # The messages quote confirmed labels and PCR results.
    with blinding.disclosing_confirmed(user) if user else nullcontext():
        matcher = Matcher(cases.in_batch(within.pk) if within else cases, rows, days)
    planned = [_plan_row(matcher, row, parts_of) for row in rows]
    _weigh_rows_of_one_film(planned)
    return planned


def writes_of(planned: Sequence[PlannedRow], previewed: str) -> Iterator[list[Part]]:
    """In chunks. With `previewed`, only if that is still their `digest`."""
    if previewed and previewed != digest(planned):
        raise Refusal(
            "Cases or choices have changed since that preview, so nothing was imported. Look again."
        )
    return chunked((part for row in planned for part in row.writes), ROWS_AT_ONCE)


def apply(
    user: User | None,
    rows: Sequence[SheetRow],
    days: int = DEFAULT_DAYS,
    within: Batch | None = None,
    previewed: str = "",
) -> list[PlannedRow]:
    """Writes what is new or changed."""
    planned = preview(user, rows, days, within)
    for chunk in writes_of(planned, previewed):
        _write(user, chunk)
    return planned


@case_lock()
def _write(user: User | None, parts: Sequence[Part]) -> None:
    unchanged = Case.objects.in_bulk([part.case.pk for part in parts])
    statements = []
    for part in parts:
        if not (case := unchanged.get(part.case.pk) or Case.objects.with_id(part.case.uuid).first()):
            part.effect, part.message = Effect.CONFLICT, "The case has just been erased."
        elif (
            part.source == Reference.Source.IMPORT
            and (now := _label_part(case, part.value)).effect in TROUBLE
        ):
            part.effect, part.message = now.effect, now.message  # A reviewer has come first.
        else:
            statements.append(references.Statement(case, part.source, part.value))
    # Whoever holds a film's PCR result cannot read it blind.
    if user and (tested := [each.case for each in statements if each.source == Reference.Source.PCR]):
        blinding.expose(user, tested)
    references.import_references(user, statements)


def _plan_row(matcher: Matcher, row: SheetRow, parts_of: PartsOf) -> PlannedRow:
    remark = PlannedRow(row, fate=Effect.IGNORED, why="It names no film and gives no answer.")
    if row.problem:
        is_film = row.is_remark and matcher.names_a_film(row)
        return (
            remark if row.is_remark and not is_film else PlannedRow(row, fate=Effect.PROBLEM, why=row.problem)
        )
    try:
        cases = matcher.cases(row)
    except NoMatch as error:
        return remark if row.is_remark else PlannedRow(row, fate=Effect.UNMATCHED, why=str(error))
    except Ambiguous as error:
        return PlannedRow(row, fate=Effect.PROBLEM, why=str(error))
    return PlannedRow(row, cases, [part for case in cases for part in parts_of(row, case)])


def _label_part(case: Case, label: str) -> Part:
    """An import never decides over reviewers."""

    def part(effect: Effect, message: str = "") -> Part:
        return Part(case, Reference.Source.IMPORT, label, effect, message)

    if case.disputed:
        return part(Effect.CONFLICT, "Its readers disagree, and a third reviewer decides.")
    if label == case.confirmed_label:
        return part(Effect.SAME)
    if case.confirmed_label:
        before = Answer(case.confirmed_label).label
        if case.confirmed_by == ConfirmedBy.IMPORT and not case.readers:
            return part(Effect.CHANGE, f"Replaces the imported label {before}.")
        return part(Effect.CONFLICT, f"Reviewers confirmed {before}. Correct it on the case's page.")
    if case.readers:
        return part(Effect.CONFLICT, "It has one of its two reads, and its readers decide.")
    return part(Effect.NEW)


def _pcr_part(case: Case, pcr: str, hidden: bool) -> Part:
    if hidden:
        return Part(case, Reference.Source.PCR, pcr, Effect.NEW, BLIND_PCR)
    if case.pcr in ("", pcr):
        return Part(case, Reference.Source.PCR, pcr, Effect.SAME if case.pcr else Effect.NEW)
    return Part(case, Reference.Source.PCR, pcr, Effect.CHANGE, f"Replaces PCR {case.pcr}.")


def _weigh_rows_of_one_film(planned: Sequence[PlannedRow]) -> None:
    """A row that names the film, or else the nearest test, speaks for it. Equals must agree."""
    rivals: defaultdict[tuple[int, str], list[tuple[int, int, Part]]] = defaultdict(list)
    for each in planned:
        for part in each.parts:
            tested, taken = each.row.tested_on, part.case.study_date
            distance = abs((tested - taken).days) if tested and taken else -1
            rivals[part.case.pk, part.source].append((distance, each.row.number, part))
    for speaking in rivals.values():
        nearest = min(distance for distance, _, _ in speaking)
        said = {part.value: number for distance, number, part in reversed(speaking) if distance == nearest}
        for distance, _, part in speaking:
            others = [number for value, number in said.items() if value != part.value]
            if distance > nearest:
                part.effect, part.message = (
                    Effect.IGNORED,
                    f"Row {min(said.values())} is nearer to a film's date.",
                )
            elif others:
                part.effect, part.message = (
                    Effect.CONFLICT,
                    f"Row {others[0]} says otherwise of the same film.",
                )
