"""Imports labels, findings and PCR results from a sheet, after working out what each row would change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import combinations

from classifier.labels import POSITIVE_CLASSES, cannot_all_hold
from classifier.models import Batch, Case, CaseFinding, ConfirmedBy, Finding, Label, Reference, User
from classifier.services import blinding
from classifier.services.labels import planning
from classifier.services.labels.planning import Effect, Part, PlannedRow
from classifier.services.reading import references
from classifier.services.shared.locks import case_lock
from classifier.sheets.label_sheets import DEFAULT_DAYS, SheetRow

IMPORT, PCR = Reference.Source.IMPORT, Reference.Source.PCR
BLIND_PCR = (
    "You have not read this case, so any PCR result that it has is not compared. "
    "Importing this one counts as seeing the case's result."
)
BLIND_LABEL = (
    "You have not read this case, so any earlier import is not compared. "
    "Importing this row counts as seeing the case's result."
)
BESIDE_READERS = "This is stored beside the readers' label and does not replace it."


def finding_names() -> dict[str, str]:
    return dict(Finding.objects.values_list("code", "name"))


class _Comparison:
    """Compares rows with what was last imported for their cases."""

    def __init__(self, planned: Sequence[PlannedRow], names: dict[str, str]) -> None:
        self._names = names
        # The imported answers by case and finding. The key None holds the three-class label.
        self._imported: defaultdict[int, dict[str | None, str]] = defaultdict(dict)
        self._asked_of_readers: set[tuple[int, str]] = set()
        for keys in planning.case_keys(planned):
            imports = Reference.objects.current().filter(case__in=keys, source=IMPORT)
            for case, finding, label in imports.values_list("case", "finding", "label"):
                self._imported[case][finding] = label
            asked = CaseFinding.objects.filter(case__in=keys).exclude(confirmed_by=ConfirmedBy.IMPORT)
            self._asked_of_readers.update(asked.values_list("case", "finding"))

    def parts_of(self, row: SheetRow, case: Case) -> list[Part]:
        answers: dict[str | None, str] = {None: row.label} if row.label else {}
        answers.update(row.findings.items())
        parts = [self._part(case, finding, answers) for finding in answers]
        return parts + ([_pcr_part(case, row.pcr)] if row.pcr else [])

    def _part(self, case: Case, finding: str | None, answers: dict[str | None, str]) -> Part:
        earlier, answer = self._imported[case.pk], answers[finding]
        if _hides_imports(case):
            effect, messages = Effect.NEW, [BLIND_LABEL]
        elif earlier.get(finding) == answer:
            return Part(case, IMPORT, answer, Effect.SAME, finding=finding)
        else:
            messages = list(self._losses(finding, answers, earlier))
            effect = Effect.CHANGE if messages else Effect.NEW
        was_asked = finding in (None, *POSITIVE_CLASSES) or (case.pk, finding) in self._asked_of_readers
        note = BESIDE_READERS if was_asked and _is_read(case) else ""
        return Part(case, IMPORT, answer, effect, " ".join(messages), finding, note)

    def _losses(
        self, finding: str | None, answers: dict[str | None, str], earlier: dict[str | None, str]
    ) -> Iterator[str]:
        """Describe the earlier imports that the row's answer for this finding replaces or withdraws."""
        if finding in earlier:
            yield f"Replaces the imported {self._in_words(finding, earlier[finding])}."
        for other, answer in earlier.items():
            if other not in answers and cannot_all_hold({finding: answers[finding], other: answer}):
                yield f"Withdraws the imported {self._in_words(other, answer)}, which it contradicts."

    def _in_words(self, finding: str | None, answer: str) -> str:
        return f"answer “{self._names[finding]}: {answer}”" if finding else f"label {Label(answer).label}"


def _is_read(case: Case) -> bool:
    return bool(case.readers or case.disputed) or case.confirmed_by not in ("", ConfirmedBy.IMPORT)


def _hides_imports(case: Case) -> bool:
    """Return whether earlier imports for this case must be hidden from the user.

    If nobody has read a case, an import confirms it immediately, and confirmed labels are visible to
    everyone. Only the imports for a case that has been read can therefore need hiding.
    """
    return not case.is_open and _is_read(case)


def _pcr_part(case: Case, pcr: str) -> Part:
    if not case.is_open:
        return Part(case, PCR, pcr, Effect.NEW, BLIND_PCR)
    if case.pcr in ("", pcr):
        return Part(case, PCR, pcr, Effect.SAME if case.pcr else Effect.NEW)
    return Part(case, PCR, pcr, Effect.CHANGE, f"Replaces PCR {case.pcr}.")


def _checked(row: SheetRow, names: dict[str, str]) -> SheetRow:
    """Return the row, with a problem if one of its findings contradicts its label."""
    for code, presence in row.findings.items():
        if row.label and cannot_all_hold({None: row.label, code: presence}):
            problem = (
                f"The label {Label(row.label).label} contradicts “{names[code]}: {presence}” "
                "in the same row. Correct one of them."
            )
            return replace(row, label="", pcr="", findings={}, problem=problem)
    return row


def _hold_back_contradictions(planned: Sequence[PlannedRow]) -> None:
    """Mark as conflicts the answers that two rows give for one image, if they cannot both be right."""
    said: defaultdict[int, defaultdict[str | None, list[tuple[int, Part]]]]
    said = defaultdict(lambda: defaultdict(list))
    for each in planned:
        for part in each.parts:
            if part.source == IMPORT and part.effect not in (Effect.IGNORED, Effect.CONFLICT):
                said[part.case.pk][part.finding].append((each.row.number, part))
    for parts in said.values():
        for one, other in combinations((None, *POSITIVE_CLASSES), 2):
            # The remaining parts for each finding agree with each other, so only the first is checked.
            first, second = parts[one], parts[other]
            if first and second and cannot_all_hold({one: first[0][1].value, other: second[0][1].value}):
                for ours, theirs in ((first, second), (second, first)):
                    for _, part in ours:
                        planning.contradict(part, theirs[0][0])


def preview(
    user: User | None, rows: Sequence[SheetRow], days: int = DEFAULT_DAYS, within: Batch | None = None
) -> list[PlannedRow]:
    names = finding_names()
    # The messages quote confirmed labels, findings and PCR results.
    quoted = {*POSITIVE_CLASSES, *(code for row in rows for code in row.findings)}
    with blinding.disclosing_confirmed(user, *quoted) if user else nullcontext():
        planned = planning.match(user, [_checked(row, names) for row in rows], days, within)
        comparison = _Comparison(planned, names)
    planning.add_parts(user, planned, comparison.parts_of)
    _hold_back_contradictions(planned)
    return planned


def apply(user: User | None, rows: Sequence[SheetRow], within: Batch | None = None) -> list[PlannedRow]:
    """Store what is new or changed, without a preview."""
    planned = preview(user, rows, within=within)
    write(user, planned)
    return planned


def write(user: User | None, planned: Sequence[PlannedRow]) -> None:
    for chunk in planning.writes_of(planned):
        _write(user, chunk)


@case_lock()
def _write(user: User | None, parts: Sequence[Part]) -> None:
    unchanged = Case.objects.in_bulk({part.case.pk for part in parts})
    statements, given_away = [], set()
    for part in parts:
        if not (case := unchanged.get(part.case.pk) or Case.objects.with_id(part.case.uuid).first()):
            part.become(Effect.CONFLICT, "The case has just been erased.")
            continue
        statements.append(references.Statement(case, part.source, part.value, finding_id=part.finding))
        if part.source == PCR or _hides_imports(part.case):
            given_away.add(case)
    # A user who has a case's PCR result or label cannot read it blind, even if it was imported earlier.
    if user:
        blinding.expose(user, given_away)
    references.import_references(user, statements)
