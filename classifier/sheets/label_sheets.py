"""A sheet of labels and PCR results, for an import or for training. The caller matches it to films."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any
from uuid import UUID

from classifier.identifiers import identifier
from classifier.sheets import dates
from classifier.sheets.label_words import ANSWERS, PCR_RESULTS, UnclearWord, parse_label, parse_pcr
from classifier.sheets.tables import BadTable, Cells, Table, read_table, squeeze

Spellings = Mapping[str, Sequence[str]]

_NUMBER = ("number", "no", "nr", "num", "id")
_CONFIRMED = [
    *(
        "confirmed label",
        "confirmed",
        "confirmed diagnosis",
        "final label",
        "final diagnosis",
        "ground truth",
    ),
    *("true label", "true class", "reference label", "reference standard", "radiologist label"),
]
# "ID", "Case" and "Result" are left out: in a clinic's sheet they can mean anything.
COLUMNS: Spellings = {
    "case_id": ["case uuid", "uuid"],
    "accession": [f"{word} {number}" for word in ("accession", "acc") for number in ("", *_NUMBER)],
    "file_name": [
        "file",
        "file path",
        "path",
        "image",
        "image name",
        "image file",
        "image path",
        "image index",
    ],
    "patient_id": ["mrn", "pat id", "medical record number", *(f"patient {number}" for number in _NUMBER)],
    "site": ["site name", "hospital", "institution", "institution name"],
    "date": [f"{what} date" for what in ("test", "sample", "specimen", "collection", "swab", "pcr")],
    "label": [
        "labels",
        "class",
        "category",
        "diagnosis",
        "dx",
        "finding",
        "findings",
        "finding labels",
        *_CONFIRMED,
    ],
    "pcr": [
        f"{virus} {test} {result}"
        for virus in ("", "covid", "covid 19", "sars cov 2")
        for test in ("pcr", "rt pcr")
        for result in ("", "result", "results", "test", "test result", "status")
    ],
}
COLUMN_NAMES = {
    "case_id": "case id",
    "accession": "accession number",
    "file_name": "file name",
    "patient_id": "patient id",
    "site": "site",
    "date": "date of the test",
    "label": "label",
    "pcr": "PCR result",
    "score": "score",
    "p_normal": "probability of normal",
    "p_pneumonia": "probability of other pneumonia",
    "p_covid19": "probability of COVID-19",
}
SCORE_COLUMNS = ("score", "p_normal", "p_pneumonia", "p_covid19")
FILM_KEYS = ("case_id", "accession", "file_name")
MEANINGS = {"label": ANSWERS, "pcr": PCR_RESULTS}
NOTHING = "nothing"
DEFAULT_DAYS, MOST_DAYS = 3, 365

_MANGLED_NUMBER = re.compile(r"\d([.,]\d+E\+?|E\+)\d+|\d+[.,]0{1,2}|#(N/A|[A-Z/0]+[!?])|#{3,}", re.IGNORECASE)


@dataclass(frozen=True)
class Choices:
    """What a user says of a sheet, where its own headers and words do not."""

    columns: dict[str, str] = field(default_factory=dict)
    """The header to use for each of `COLUMNS`, or "" for none."""
    words: dict[str, dict[str, str]] = field(default_factory=dict)
    """For "label" and "pcr": what a word means, or `NOTHING`."""
    days: int = DEFAULT_DAYS
    date_order: str = ""


@dataclass(frozen=True)
class SheetRow:
    number: int
    """The row's number in a spreadsheet."""
    case_id: str = ""
    accession: str = ""
    file_name: str = ""
    patient_id: str = ""
    site: str = ""
    label: str = ""
    pcr: str = ""
    scores: tuple[float, ...] = ()
    """From a sheet of scores: one, or one for each class."""
    tested_on: date | None = None
    problem: str = ""
    """Why the row must not be applied. A row with a problem has no label and no PCR result."""
    is_remark: bool = False
    """It has no word where an answer would be, so if it names no film it is a total, a note or a header."""
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)


def _fit(cells: Cells, spelt: Mapping[str, str]) -> float:
    found = {spelt.get(squeeze(cell)) for cell in cells}
    has_key = found & set(FILM_KEYS) or {"patient_id", "date"} <= found
    return (bool(has_key) + bool(found & {*MEANINGS, *SCORE_COLUMNS})) / 2


def _spelt(spellings: Spellings) -> dict[str, str]:
    return {squeeze(each): column for column, others in spellings.items() for each in (column, *others)}


def table_of(data: bytes, spellings: Spellings = COLUMNS) -> Table:
    return read_table(data, partial(_fit, spelt=_spelt(spellings)))


class Sheet:
    """A table, read with some choices. It has rows only if nothing is an `obstacle`."""

    def __init__(self, table: Table, choices: Choices | None = None, spellings: Spellings = COLUMNS) -> None:
        self.table, self.choices, self.spellings = table, choices or Choices(), spellings
        self.unclear: dict[str, Counter[str]] = {column: Counter() for column in MEANINGS}
        """The words that are not understood without a choice, and how often each comes."""
        self.columns, doubt = self._columns(spellings)
        self.ignored = [name for name in table.names if name not in self.columns.values()]
        self.obstacle = doubt or self._what_is_missing()
        self._places = {column: table.names.index(name) for column, name in self.columns.items()}
        self._absent = dict.fromkeys([*COLUMNS, *spellings], "")
        self._words = {
            column: {word.casefold(): meaning for word, meaning in self.choices.words.get(column, {}).items()}
            for column in MEANINGS
        }
        tests = (self._cells(cells)["date"] for _, cells in table.rows if "date" in self.columns)
        self.date_order = self.choices.date_order or dates.order_shown_by(tests)
        self.rows = [] if self.obstacle else [self._row(number, cells) for number, cells in table.rows]

    @classmethod
    def read(cls, data: bytes, choices: Choices | None = None, spellings: Spellings = COLUMNS) -> "Sheet":
        """Raises BadTable for a fault of the whole sheet; a fault of one row is that row's `problem`."""
        sheet = cls(table_of(data, spellings), choices, spellings)
        if sheet.obstacle:
            raise BadTable(sheet.obstacle)
        return sheet

    @property
    def summary(self) -> str:
        used = ", ".join(f"'{name}' as {column}" for column, name in self.columns.items())
        return f"Columns used: {used}. Ignored: {_listed(self.ignored) or 'none'}."

    def _columns(self, spellings: Spellings) -> tuple[dict[str, str], str]:
        """Which header is which column, and any doubt about that."""
        chosen, spelt = self.choices.columns, _spelt(spellings)
        squeezed = dict(zip(self.table.names, map(squeeze, self.table.header), strict=True))
        fitting = {
            column: [
                name
                for name, text in squeezed.items()
                if spelt.get(text) == column and name not in chosen.values()
            ]
            for column in spellings
        }
        # Beside probabilities, as `predict` writes them, "label" is the model's.
        predicted = "label" in spellings and "pcovid19" in squeezed.values()
        if predicted:
            fitting["label"] = [
                name for name in fitting["label"] if squeezed[name] in map(squeeze, _CONFIRMED)
            ]
        fitting |= {column: [name] if name else [] for column, name in chosen.items()}
        if any(fitting[key] for key in FILM_KEYS) and not chosen.get("date"):
            fitting.pop("date", None)
        columns = {
            column: names[0] for column, names in fitting.items() if len(names) == 1 and names[0] in squeezed
        }
        for column, names in fitting.items():
            if column not in spellings:
                return {}, f"'{column}' is none of the columns that can be chosen: {', '.join(spellings)}."
            if len(names) > 1:
                return (
                    columns,
                    f"The columns '{names[0]}' and '{names[1]}' could both be '{column}'. Choose one.",
                )
            if names and column not in columns:
                return (
                    columns,
                    f"The table has no column named '{names[0]}'. It has {_listed(self.table.names)}.",
                )
        if len(set(columns.values())) < len(columns):
            return columns, "One of the table's columns has been chosen for two things."
        if predicted and not columns.keys() & MEANINGS:
            return columns, "These labels are a model's predictions. Add a column named 'confirmed_label'."
        return columns, ""

    def _what_is_missing(self) -> str:
        if missing := self._missing_columns():
            return f"The table has no column named {missing}. Rename a column, or choose one."
        return "" if self.table.rows else "The sheet has no rows below its header."

    def _missing_columns(self) -> str:
        if not (self.columns.keys() & FILM_KEYS or {"patient_id", "date"} <= self.columns.keys()):
            return "'case_id', 'accession' or 'file_name', nor both 'patient_id' and 'date'"
        return "" if self.columns.keys() & MEANINGS else "'label' or 'pcr'"

    def _cells(self, raw: Cells) -> dict[str, str]:
        return self._absent | {
            column: raw[place] for column, place in self._places.items() if place < len(raw)
        }

    def _row(self, number: int, raw: Cells) -> SheetRow:
        cells = self._cells(raw)
        if all(cells[column] == self.table.header[place] for column, place in self._places.items()):
            return SheetRow(number, problem="It repeats the header.", is_remark=True, cells=cells)
        keys = {name: cells[name] for name in (*FILM_KEYS, "patient_id", "site")}
        keys |= {name: identifier(keys[name]) for name in ("accession", "patient_id")}
        mangled = [
            name
            for name in ("accession", "file_name", "patient_id")
            if _MANGLED_NUMBER.fullmatch(cells[name])
        ]
        with suppress(ValueError):
            # A case id is enough, whatever a spreadsheet has done to the numbers beside it.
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
        if not any(keys[name] for name in FILM_KEYS):
            try:
                tested_on = self._date_of_test(keys["patient_id"], cells)
            except UnclearWord as unclear:
                problems.append(str(unclear))
        for column, parse in (("label", parse_label), ("pcr", parse_pcr)):
            try:
                answers[column] = self._meaning(column, cells[column], parse)
            except UnclearWord as unclear:
                problems.append(str(unclear))
        is_remark = not (any(answers.values()) or any(map(str.isalpha, cells["label"] + cells["pcr"])))
        said: dict[str, Any] = keys | ({"problem": problems[0]} if problems else answers)
        return SheetRow(number, **said, tested_on=tested_on, is_remark=is_remark, cells=cells)

    def _date_of_test(self, patient_id: str, cells: Mapping[str, str]) -> date:
        """For a row that names no film."""
        if patient_id and cells["date"]:
            return dates.parse_date(cells["date"], self.date_order)
        if cells["accession"] or (cells["patient_id"] and cells["date"]):
            raise UnclearWord("The row's key is a placeholder, which could be anyone's.")
        raise UnclearWord(
            "The row has no case id, accession number or file name, nor a patient id with a date."
        )

    def _meaning(self, column: str, word: str, parse: Callable[[str], str]) -> str:
        chosen = self._words[column].get(word.casefold())
        try:
            meaning = parse(word) if word else ""
        except UnclearWord:
            self.unclear[column][word] += 1
            if not chosen:
                raise
        return "" if chosen == NOTHING else chosen or meaning


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name[:40]}'" for name in names)
