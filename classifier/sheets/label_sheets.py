"""Parsing of spreadsheets of labels, findings and PCR results, for an import or for training.

The caller is responsible for matching the rows to images.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from uuid import UUID

from classifier.identifiers import identifier
from classifier.labels import ABSENT, COVID19, NO_PNEUMONIA, NORMAL, PNEUMONIA, POSITIVE_CLASSES, PRESENT
from classifier.sheets import dates
from classifier.sheets.columns import (
    COLUMN_NAMES,
    COLUMNS,
    CONFIRMED_HEADINGS,
    IMAGE_KEYS,
    IMAGE_KEYS_IN_WORDS,
    FindingNames,
    Spellings,
    by_heading,
    columns_in_words,
    settle_columns,
    spellings_of,
    table_of,
)
from classifier.sheets.escaping import MANGLED_NUMBER
from classifier.sheets.label_words import (
    ANSWERS,
    PCR_RESULTS,
    PRESENCES,
    UnclearWord,
    parse_answer,
    parse_pcr,
    parse_presence,
)
from classifier.sheets.score_cells import Result
from classifier.sheets.tables import BadTable, Cells, Table, squeeze

__all__ = ["COLUMNS", "Choices", "Sheet", "SheetRow"]

# The key in `Choices.words` whose words apply to every finding's column.
EVERY_FINDING = "findings"
MEANINGS = {"label": ANSWERS, "pcr": PCR_RESULTS, EVERY_FINDING: PRESENCES}
NOTHING = "nothing"
DEFAULT_DAYS, MOST_DAYS = 3, 365

_PARSERS: dict[str, Callable[[str], str]] = {"label": parse_answer, "pcr": parse_pcr}
_FRACTION = re.compile(r"\d*[.,]0*[1-9]\d*(e-?\d+)?\s*%?|\d+\s*%", re.IGNORECASE)


@dataclass(frozen=True)
class Choices:
    """The user's instructions for reading a sheet whose headings or values are not recognised."""

    columns: dict[str, str] = field(default_factory=dict)
    """The heading to use for each of `COLUMNS` or each finding code. An empty string means "no column"."""
    words: dict[str, dict[str, str]] = field(default_factory=dict)
    """The chosen meaning of each word (`NOTHING` to ignore it), by key of `MEANINGS` or by finding code."""
    days: int = DEFAULT_DAYS
    date_order: str = ""


@dataclass(frozen=True)
class SheetRow:
    number: int
    """The row number that a spreadsheet program shows."""
    case_id: str = ""
    accession: str = ""
    file_name: str = ""
    instance_uid: str = ""
    series_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    site: str = ""
    label: str = ""
    pcr: str = ""
    findings: Mapping[str, str] = field(default_factory=dict)
    """PRESENT or ABSENT for each finding code. A finding whose cell is empty is left out."""
    results: tuple[Result | None, ...] = ()
    """In a score sheet, the model's result for each class or finding. An empty cell gives None."""
    tested_on: date | None = None
    problem: str = ""
    """The reason why the row cannot be imported.

    If it is set, the row has no label, PCR result or findings.
    """
    is_remark: bool = False
    """Whether the row may be a total, a note or a repeated header, which is ignored if it matches no image.
    """
    left_out: str = ""
    """The reason why the row is ignored even if it matches an image."""
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def scores(self) -> tuple[float | None, ...]:
        """Return the score of each result on a scale from 0 to 1, or None where there is no score."""
        return tuple(each.value if each else None for each in self.results)

    @property
    def probabilities(self) -> list[float]:
        """Return the three classes' scores, scaled so that they add up to exactly 1."""
        scores = [each or 0.0 for each in self.scores]
        return [each / sum(scores) for each in scores]


class Sheet:
    """A table parsed into rows according to the user's choices.

    If the sheet as a whole cannot be used, `obstacle` gives the reason and `rows` is empty.
    """

    def __init__(
        self,
        table: Table,
        choices: Choices | None = None,
        spellings: Spellings = COLUMNS,
        findings: FindingNames | None = None,
    ) -> None:
        self.table, self.choices, self.findings = table, choices or Choices(), findings or {}
        self.spellings = {**spellings, **spellings_of(self.findings)}
        self.columns, doubt = self._columns()
        self.ignored = [name for name in table.names if name not in self.columns.values()]
        self.obstacle = doubt or self._what_is_missing()
        self._places = {column: table.names.index(name) for column, name in self.columns.items()}
        self._absent = dict.fromkeys([*COLUMNS, *spellings, *self.columns], "")
        self._parsers = _PARSERS | {code: parse_presence for code in self.findings if code in self.columns}
        self.unclear: dict[str, Counter[str]] = {column: Counter() for column in self._parsers}
        """For each column, the unrecognised words and how often each occurs."""
        self._words = {
            column: {word.casefold(): meaning for word, meaning in self.chosen_words(column).items()}
            for column in self._parsers
        }
        tests = (self._cells(cells)["date"] for _, cells in table.rows if "date" in self.columns)
        self.date_order = self.choices.date_order or dates.order_shown_by(tests)
        self.rows = [] if self.obstacle else [self._row(number, cells) for number, cells in table.rows]

    @classmethod
    def read(
        cls,
        data: bytes,
        choices: Choices | None = None,
        spellings: Spellings = COLUMNS,
        findings: FindingNames | None = None,
    ) -> "Sheet":
        """Parse a file into a sheet, and raise BadTable if the sheet as a whole cannot be used.

        An error in a single row is recorded in that row's `problem`.
        """
        sheet = cls(table_of(data, spellings, spellings_of(findings or {})), choices, spellings, findings)
        if sheet.obstacle:
            raise BadTable(sheet.obstacle)
        return sheet

    @property
    def summary(self) -> str:
        return columns_in_words(self.columns, self.ignored)

    def name_of(self, column: str) -> str:
        return self.findings.get(column) or COLUMN_NAMES[column]

    def chosen_words(self, column: str) -> dict[str, str]:
        shared = self.choices.words.get(EVERY_FINDING, {}) if column in self.findings else {}
        return shared | self.choices.words.get(column, {})

    def _filled(self, heading: str) -> list[str]:
        """Return the cells below this heading that are not empty."""
        place = self.table.names.index(heading)
        return [cells[place] for _, cells in self.table.rows if place < len(cells) and cells[place]]

    def _plausible(self, column: str, headings: list[str]) -> list[str]:
        """Return the candidate headings, except those that name a finding but hold other kinds of data."""
        if column not in self.findings:
            return headings
        spelt, squeezed = by_heading(self.spellings), set(map(squeeze, self.table.header))
        has_other_answers = any(spelt.get(heading) in _PARSERS for heading in squeezed)
        if has_other_answers and column in POSITIVE_CLASSES and NORMAL in squeezed:
            return []  # There is a column for each class, so `pneumonia` means other pneumonia.

        def holds_answers(heading: str) -> bool:
            cells = Counter(self._filled(heading))
            # Fractions are a model's scores. Other words are a description, if the sheet has labels too.
            others = (
                cell
                for cell in cells
                if _FRACTION.fullmatch(cell) or (has_other_answers and not _is_presence(cell))
            )
            return 2 * sum(cells[cell] for cell in others) <= cells.total()

        return list(filter(holds_answers, headings))

    def _columns(self) -> tuple[dict[str, str], str]:
        """Return the heading of each column, and an error message if the columns cannot be determined."""
        chosen, spellings, spelt = self.choices.columns, self.spellings, by_heading(self.spellings)
        squeezed = dict(zip(self.table.names, map(squeeze, self.table.header), strict=True))
        free = [name for name in squeezed if name not in chosen.values()]
        fitting = {
            column: self._plausible(column, [name for name in free if spelt.get(squeezed[name]) == column])
            for column in spellings
        }
        # In the output of `predict`, which has probability columns, "label" is the model's prediction.
        predicted = "label" in spellings and "pcovid19" in squeezed.values()
        if predicted:
            confirmed = set(map(squeeze, CONFIRMED_HEADINGS))
            fitting["label"] = [name for name in fitting["label"] if squeezed[name] in confirmed]
        fitting |= {column: [name] if name else [] for column, name in chosen.items()}
        if any(fitting[key] for key in ("case_id", "accession", "file_name")) and not chosen.get("date"):
            fitting.pop("date", None)
        columns, doubt = settle_columns(self.table, fitting, spellings)
        if doubt:
            return columns, doubt
        if predicted and not columns.keys() & {*_PARSERS, *self.findings}:
            return columns, "These labels are a model's predictions. Add a column named 'confirmed_label'."
        return columns, ""

    def _what_is_missing(self) -> str:
        if missing := self._missing_columns():
            return f"The table has no column named {missing}. Rename a column, or choose one."
        return "" if self.table.rows else "The sheet has no rows below its header."

    def _missing_columns(self) -> str:
        if not (self.columns.keys() & IMAGE_KEYS or {"patient_id", "date"} <= self.columns.keys()):
            return f"{IMAGE_KEYS_IN_WORDS}, nor both 'patient_id' and 'date'"
        if self.columns.keys() & {*_PARSERS, *self.findings}:
            return ""
        return "'label' or 'pcr'" + ", nor a yes/no column named after a finding" * bool(self.findings)

    def _cells(self, raw: Cells) -> dict[str, str]:
        return self._absent | {
            column: raw[place] for column, place in self._places.items() if place < len(raw)
        }

    def _row(self, number: int, raw: Cells) -> SheetRow:
        cells = self._cells(raw)
        if all(cells[column] == self.table.header[place] for column, place in self._places.items()):
            return SheetRow(number, problem="It repeats the header.", is_remark=True, cells=cells)
        keys = {name: cells[name] for name in (*IMAGE_KEYS, "patient_id", "site")}
        keys |= {name: identifier(keys[name]) for name in ("accession", "patient_id")}
        mangled = [
            name for name in ("accession", "file_name", "patient_id") if MANGLED_NUMBER.fullmatch(cells[name])
        ]
        with suppress(ValueError):
            # A valid case id identifies the image, so identifiers that a spreadsheet has altered can be
            # dropped.
            keys |= {"case_id": str(UUID(cells["case_id"])), **dict.fromkeys(mangled, "")}
            mangled = []

        problems, answers, tested_on = [], {}, None
        if len(raw) > len(self.table.header):
            problems.append(
                "The row has more cells than the header. Put quotation marks around a cell with a separator."
            )
        if mangled:
            problems.append(
                f"A spreadsheet has turned the {COLUMN_NAMES[mangled[0]]} into '{cells[mangled[0]][:40]}'. "
                "Format the column as text and enter it again."
            )
        if not any(keys[name] for name in IMAGE_KEYS):
            try:
                tested_on = self._date_of_test(keys["patient_id"], cells)
            except UnclearWord as unclear:
                problems.append(str(unclear))
        for column in self._parsers:
            try:
                answers[column] = self._meaning(column, cells[column])
            except UnclearWord as unclear:
                where = f"{self.findings[column]}: " if column in self.findings else ""
                problems.append(f"{where}{unclear}")
        if contradiction := _contradiction(answers):
            problems.append(contradiction)
        words = "".join(cells[column] for column in self._parsers)
        is_remark = not (any(answers.values()) or any(map(str.isalpha, words)))
        said: dict[str, Any] = keys | ({"problem": problems[0]} if problems else _as_fields(answers))
        return SheetRow(number, **said, tested_on=tested_on, is_remark=is_remark, cells=cells)

    def _date_of_test(self, patient_id: str, cells: Mapping[str, str]) -> date:
        """Return the test date of a row that is matched by patient id and date, or raise UnclearWord."""
        if patient_id and cells["date"]:
            return dates.parse_date(cells["date"], self.date_order)
        if cells["accession"] or (cells["patient_id"] and cells["date"]):
            raise UnclearWord(
                "The row's accession number or patient id is a placeholder. Enter the real one."
            )
        raise UnclearWord(
            "The row has no case id, accession number, file name or UID, nor a patient id with a date. Add "
            "one of these."
        )

    def _meaning(self, column: str, word: str) -> str:
        chosen = self._words[column].get(word.casefold())
        try:
            meaning = self._parsers[column](word) if word else ""
        except UnclearWord:
            self.unclear[column][word] += 1
            if not chosen:
                raise
        return "" if chosen == NOTHING else chosen or meaning


def _is_presence(word: str) -> bool:
    try:
        parse_presence(word)
    except UnclearWord:
        return False
    return True


def _contradiction(answers: Mapping[str, str]) -> str:
    """Return an error message if a row says both that there is pneumonia and that there is none.

    Other conflicts between a label and the findings are checked during the import.
    """
    if answers.get("label") == NO_PNEUMONIA and PRESENT in map(answers.get, POSITIVE_CLASSES):
        return (
            "The label says no pneumonia, but a pneumonia or COVID-19 column says yes. Correct one of them."
        )
    if (answers.get(PNEUMONIA), answers.get(COVID19)) == (ABSENT, PRESENT):
        return "COVID-19 is present but pneumonia is absent. Pneumonia includes COVID-19, so correct one."
    return ""


def _as_fields(answers: Mapping[str, str]) -> dict[str, Any]:
    label = answers["label"]
    findings = {code: each for code, each in answers.items() if each and code not in _PARSERS}
    if label == NO_PNEUMONIA:
        label, findings = "", {PNEUMONIA: ABSENT} | findings
    return {"label": label, "pcr": answers["pcr"], "findings": findings}
