"""A sheet of another model's scores. Its films are named as a label sheet's are."""

import re
import unicodedata
from dataclasses import dataclass, replace

from classifier.sheets.label_sheets import (
    COLUMNS,
    FILM_KEYS,
    SCORE_COLUMNS,
    Choices,
    Sheet,
    SheetRow,
    Spellings,
    table_of,
)
from classifier.sheets.label_words import UnclearWord
from classifier.sheets.tables import BadTable, Cells, Table

ONE_SCORE, *THREE_SCORES = SCORE_COLUMNS
_KEYS = {column: COLUMNS[column] for column in (*FILM_KEYS, "patient_id", "site")}
_ONE: Spellings = _KEYS | {ONE_SCORE: ["probability", "prob", "model score", "ai score", "abnormality score"]}
_THREE: Spellings = _KEYS | {
    column: [f"prob {column[2:]}", f"probability {column[2:]}"] for column in THREE_SCORES
}
_NUMBER = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
_NO_SCORE = ("", "-", "na", "n/a", "nan", "null", "none")
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class OutsideModel:
    name: str
    target: str = ""
    """Empty for three probabilities."""
    threshold: float = 0.5
    """As a share of `out_of`."""
    out_of: float = 1

    @property
    def spellings(self) -> Spellings:
        return _ONE if self.target else _THREE


class ScoreSheet(Sheet):
    def __init__(self, table: Table, choices: Choices, model: OutsideModel) -> None:
        self.model = model
        self._wanted = [ONE_SCORE] if model.target else THREE_SCORES
        super().__init__(table, choices, model.spellings)

    @classmethod
    def of(cls, data: bytes, choices: Choices, model: OutsideModel) -> "ScoreSheet":
        sheet = cls(table_of(data, model.spellings), choices, model)
        if sheet.obstacle:
            raise BadTable(sheet.obstacle)
        return sheet

    def _missing_columns(self) -> str:
        if not self.columns.keys() & FILM_KEYS:
            return "'case_id', 'accession' or 'file_name'"
        return " or ".join(f"'{column}'" for column in self._wanted if column not in self.columns)

    def _row(self, number: int, raw: Cells) -> SheetRow:
        row = super()._row(number, raw)
        texts = [unicodedata.normalize("NFKC", row.cells[column]) for column in self._wanted]
        if row.problem or all(text.lower() in _NO_SCORE for text in texts):
            # A row that has a score and names no film is a problem, and no footnote.
            return replace(row, is_remark=row.is_remark and not any(map(_NUMBER.fullmatch, texts)))
        try:
            scores = tuple(map(self._score, texts))
            if len(scores) > 1 and abs(sum(scores) - 1) > _SUM_TOLERANCE:
                raise UnclearWord(f"The three probabilities add up to {sum(scores):.2f}, not to 1.")
        except UnclearWord as unclear:
            return replace(row, problem=str(unclear), is_remark=False)
        return replace(row, scores=scores, is_remark=False)

    def _score(self, text: str) -> float:
        if not (number := _NUMBER.fullmatch(text)):
            raise UnclearWord(f"'{text[:40]}' is no score from 0 to {self.model.out_of:g}.")
        score = float(number[1].replace(",", ".")) / (100 if number[2] else self.model.out_of)
        if score > 1:
            raise UnclearWord(f"{text[:40]} is above {self.model.out_of:g}. Say what the scores are out of.")
        return round(score, 12)
