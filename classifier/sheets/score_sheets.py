"""A sheet of another model's scores. It names its images in the same ways as a label sheet."""

import re
import unicodedata
from dataclasses import dataclass, field, replace

from classifier.sheets.columns import (
    COLUMNS,
    IMAGE_KEYS,
    IMAGE_KEYS_IN_WORDS,
    SCORE_COLUMNS,
    Spellings,
    table_of,
)
from classifier.sheets.label_sheets import Choices, Sheet, SheetRow
from classifier.sheets.label_words import UnclearWord
from classifier.sheets.tables import BadTable, Cells, Table, squeeze

ONE_SCORE, *THREE_SCORES = SCORE_COLUMNS
_KEYS = {column: COLUMNS[column] for column in (*IMAGE_KEYS, "patient_id", "site")}
_ANY_SCORE = ["probability", "prob", "model score", "ai score", "abnormality score"]
_THREE: Spellings = {column: [f"prob {column[2:]}", f"probability {column[2:]}"] for column in THREE_SCORES}
_NUMBER = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
_NO_SCORE = ("", "-", "na", "n/a", "nan", "null", "none")
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class Target:
    """A finding that a model scores."""

    code: str
    name: str
    threshold: float
    """The score from which the finding is called present, from 0 to 1."""

    @property
    def headings(self) -> list[str]:
        return [f"{each} {word}" for each in (self.code, self.name) for word in ("", "score", "probability")]


@dataclass(frozen=True)
class OutsideModel:
    name: str
    targets: list[Target] = field(default_factory=list)
    """Empty for a model that gives three probabilities."""
    out_of: float = 1

    @property
    def score_columns(self) -> Spellings:
        """Return the columns that hold its scores, in the order of `SheetRow.scores`."""
        if len(self.targets) == 1:
            return {ONE_SCORE: [*_ANY_SCORE, *self.targets[0].headings]}
        return {each.code: each.headings for each in self.targets} or _THREE

    @property
    def spellings(self) -> Spellings:
        return {**_KEYS, **self.score_columns}

    def table_of(self, data: bytes) -> Table:
        return table_of(data, self.spellings, {each.code: each.headings for each in self.targets})


class ScoreSheet(Sheet):
    def __init__(self, table: Table, choices: Choices, model: OutsideModel) -> None:
        self.model = model
        self._wanted = list(model.score_columns)
        self._target_names = {each.code: each.name for each in model.targets}
        if self._wanted == [ONE_SCORE]:  # It can also be chosen by its finding's code.
            columns = choices.columns.items()
            renamed = {ONE_SCORE if key in self._target_names else key: name for key, name in columns}
            choices = replace(choices, columns=renamed)
        super().__init__(table, choices, model.spellings)

    @classmethod
    def of(cls, data: bytes, choices: Choices, model: OutsideModel) -> "ScoreSheet":
        sheet = cls(model.table_of(data), choices, model)
        if sheet.obstacle:
            raise BadTable(sheet.obstacle)
        return sheet

    def name_of(self, column: str) -> str:
        return self._target_names.get(column) or super().name_of(column)

    def _plausible(self, column: str, headings: list[str]) -> list[str]:
        """Leave out a finding's column beside a column of scores, unless it could hold scores too."""
        bare = {squeeze(text) for each in self.model.targets for text in (each.code, each.name)}
        return [
            heading
            for heading in headings
            if len(headings) == 1 or squeeze(heading) not in bare or self._could_hold_scores(heading)
        ] or headings

    def _could_hold_scores(self, heading: str) -> bool:
        """Return whether it has any number but 0 and 1, which are likelier to be references."""
        numbers = filter(None, map(_NUMBER.fullmatch, self._filled(heading)))
        return any(float(number[1].replace(",", ".")) not in (0, 1) for number in numbers)

    def _missing_columns(self) -> str:
        if not self.columns.keys() & IMAGE_KEYS:
            return IMAGE_KEYS_IN_WORDS
        missing = [column for column in self._wanted if column not in self.columns]
        return " or ".join(f"'{each}'" for each in missing + [*self._target_names] * (missing == [ONE_SCORE]))

    def _row(self, number: int, raw: Cells) -> SheetRow:
        row = super()._row(number, raw)
        texts = [unicodedata.normalize("NFKC", row.cells[column]) for column in self._wanted]
        if row.problem or all(text.lower() in _NO_SCORE for text in texts):
            # A row that has a score and names no image is a problem, and not a footnote.
            return replace(row, is_remark=row.is_remark and not any(map(_NUMBER.fullmatch, texts)))
        try:
            scores = self._for_findings(texts) if self.model.targets else self._for_classes(texts)
        except UnclearWord as unclear:
            return replace(row, problem=str(unclear), is_remark=False)
        return replace(row, scores=scores, is_remark=False)

    def _for_findings(self, texts: list[str]) -> tuple[float | None, ...]:
        scores = []
        for target, text in zip(self.model.targets, texts, strict=True):
            try:
                scores.append(None if text.lower() in _NO_SCORE else self._score(text))
            except UnclearWord as unclear:
                raise UnclearWord(f"{target.name}: {unclear}") from None
        return tuple(scores)

    def _for_classes(self, texts: list[str]) -> tuple[float, ...]:
        scores = tuple(map(self._score, texts))
        if abs(sum(scores) - 1) > _SUM_TOLERANCE:
            raise UnclearWord(f"The three probabilities add up to {sum(scores):.2f}, not to 1.")
        return scores

    def _score(self, text: str) -> float:
        if not (number := _NUMBER.fullmatch(text)):
            raise UnclearWord(f"'{text[:40]}' is not a score from 0 to {self.model.out_of:g}.")
        score = float(number[1].replace(",", ".")) / (100 if number[2] else self.model.out_of)
        if score > 1:
            raise UnclearWord(f"{text[:40]} is above {self.model.out_of:g}. Say what the scores are out of.")
        return round(score, 12)
