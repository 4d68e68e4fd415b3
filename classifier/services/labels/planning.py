"""Works out what importing each row of a label sheet or score sheet would do."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from django.db.models import TextChoices
from more_itertools import chunked

from classifier.models import Batch, Case, User
from classifier.services import blinding
from classifier.services.labels.label_matching import Ambiguous, Matcher, NoMatch
from classifier.sheets.label_sheets import DEFAULT_DAYS, SheetRow
from classifier.sheets.score_cells import Result

PARTS_AT_ONCE = 400
PARTLY_HIDDEN = (
    "This row also names a case in a validation that you are reading blind. "
    "That case is left out, so import the sheet again when you have finished."
)


class Effect(TextChoices):
    """The effect of importing a row. Effects that need the user's attention are listed first."""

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
    """The effect of one value in a row (a label, finding, PCR result or score) on one case."""

    case: Case
    source: str
    value: str
    effect: Effect
    message: str = ""
    finding: str | None = None
    # A message that several parts of a row can share. The row shows it once.
    note: str = ""
    # The model's result, if this part is a score for a finding.
    result: Result | None = None

    def become(self, effect: Effect, message: str) -> None:
        self.effect, self.message, self.note = effect, message, ""


@dataclass
class PlannedRow:
    row: SheetRow
    cases: list[Case] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    # The row's effect if it has no parts.
    fate: Effect = Effect.SAME
    why: str = ""

    @property
    def effect(self) -> Effect:
        """Return the most important of its parts' effects. An ignored part is the least important."""
        effects = {part.effect for part in self.parts}
        order = (Effect.CONFLICT, Effect.CHANGE, Effect.NEW, Effect.SAME, Effect.IGNORED)
        return next((each for each in order if each in effects), self.fate)

    @property
    def writes(self) -> list[Part]:
        return [part for part in self.parts if part.effect in WRITING]

    @property
    def message(self) -> str:
        messages = [self.why, *(part.message for part in self.parts), *(part.note for part in self.parts)]
        if self.effect == Effect.CONFLICT and self.writes:
            messages.append("The rest of the row is imported.")
        return " ".join(filter(None, dict.fromkeys(messages)))

    @property
    def key(self) -> str:
        row = self.row
        uid = row.instance_uid or row.series_uid or row.study_uid
        accession = row.accession or row.cells.get("accession")
        return row.case_id or row.file_name or accession or uid or row.patient_id

    @property
    def open_cases(self) -> list[Case]:
        """Return the matched cases whose results the user may see.

        Listing the others would let a blind reader link a file name to its image.
        """
        return [case for case in self.cases if case.is_open]


def match(
    user: User | None, rows: Sequence[SheetRow], days: int = DEFAULT_DAYS, within: Batch | None = None
) -> list[PlannedRow]:
    """Match each row to its cases. `add_parts` fills in the rows' parts afterwards."""
    # Hidden cases are searched too, so that an identifier of a hidden case never matches another case.
    cases = blinding.viewable_cases(user) if user else blinding.visible_cases(None)
    matcher = Matcher(cases.in_batch(within.pk) if within else cases, rows, days)
    hidden = set(blinding.hidden_among(cases, user).values_list("pk", flat=True)) if user else set()
    return [_match_row(matcher, row, hidden) for row in rows]


def _match_row(matcher: Matcher, row: SheetRow, hidden: set[int]) -> PlannedRow:
    if row.left_out:
        return PlannedRow(row, fate=Effect.IGNORED, why=row.left_out)
    remark = PlannedRow(row, fate=Effect.IGNORED, why="This row names no image and gives no answer.")
    if row.problem:
        is_remark = row.is_remark and not matcher.names_an_image(row)
        return remark if is_remark else PlannedRow(row, fate=Effect.PROBLEM, why=row.problem)
    try:
        cases = matcher.cases(row)
    except NoMatch as error:
        return remark if row.is_remark else PlannedRow(row, fate=Effect.UNMATCHED, why=str(error))
    except Ambiguous as error:
        return PlannedRow(row, fate=Effect.PROBLEM, why=str(error))
    if not (visible := [case for case in cases if case.pk not in hidden]):
        return PlannedRow(row, fate=Effect.UNMATCHED, why=blinding.HIDDEN_CASE)
    return PlannedRow(row, visible, why=PARTLY_HIDDEN if len(visible) < len(cases) else "")


def case_keys(planned: Sequence[PlannedRow]) -> Iterator[list[int]]:
    """Yield the keys of the matched cases, in chunks that fit in a query."""
    return chunked({case.pk for each in planned for case in each.cases}, PARTS_AT_ONCE)


def add_parts(
    user: User | None, planned: Sequence[PlannedRow], parts_of: Callable[[SheetRow, Case], list[Part]]
) -> None:
    """Add its parts to each matched row, and resolve conflicts between rows about the same image."""
    for each in planned:
        each.parts = [part for case in each.cases for part in parts_of(each.row, case)]
    if user:  # any effect other than "New" reveals stored data about an open case
        compared = {part.case for each in planned for part in each.parts if part.effect != Effect.NEW}
        blinding.expose(user, (case for case in compared if case.is_open and not case.confirmed_since))
    _weigh_rows_of_one_image(planned)


def _weigh_rows_of_one_image(planned: Sequence[PlannedRow]) -> None:
    """Choose between rows that give the same kind of value for one image.

    A row that identifies the image directly wins, and otherwise the row whose test date is nearest. Equally
    ranked rows that disagree are marked as conflicts.
    """
    rivals: defaultdict[tuple[int, str, str | None], list[tuple[int, int, Part]]] = defaultdict(list)
    for each in planned:
        for part in each.parts:
            tested, taken = each.row.tested_on, part.case.study_date
            distance = abs((tested - taken).days) if tested and taken else -1
            rivals[part.case.pk, part.source, part.finding].append((distance, each.row.number, part))
    for speaking in rivals.values():
        nearest = min(distance for distance, _, _ in speaking)
        first_rows: dict[str, int] = {}
        for distance, number, part in speaking:
            if distance == nearest:
                first_rows.setdefault(part.value, number)
        nearest_row = min(first_rows.values())
        for distance, _, part in speaking:
            if distance > nearest:
                part.become(Effect.IGNORED, f"Row {nearest_row} is nearer to the image's date.")
            elif other := next((number for value, number in first_rows.items() if value != part.value), None):
                contradict(part, other)


def contradict(part: Part, other_row: int) -> None:
    part.become(Effect.CONFLICT, f"Row {other_row} gives a different answer for the same image.")


def tally(planned: Sequence[PlannedRow]) -> dict[str, int]:
    counts = Counter(row.effect for row in planned)
    return {effect.value: counts[effect] for effect in Effect}


def digest(planned: Sequence[PlannedRow]) -> str:
    """Return a hash of the changes that a preview shows."""
    return _sha256([(*_subject(part), part.effect.value) for row in planned for part in row.writes])


def digest_of_outcome(planned: Sequence[PlannedRow]) -> str:
    """Return a hash of the values that will be stored after the import.

    Unlike `digest`, it is the same before and after the rows are written.
    """
    kept = (*WRITING, Effect.SAME)
    return _sha256([_subject(part) for row in planned for part in row.parts if part.effect in kept])


def _subject(part: Part) -> tuple[int, str, str, str]:
    return part.case.pk, part.source, part.finding or "", part.value


def _sha256(items: list[tuple[object, ...]]) -> str:
    return hashlib.sha256(repr(sorted(items)).encode()).hexdigest()


def writes_of(planned: Sequence[PlannedRow]) -> Iterator[list[Part]]:
    """Yield the parts to write, in chunks small enough that the case lock is held only briefly."""
    chunk: list[Part] = []
    for row in planned:
        chunk += row.writes
        if len(chunk) >= PARTS_AT_ONCE:
            yield chunk
            chunk = []
    if chunk:
        yield chunk
