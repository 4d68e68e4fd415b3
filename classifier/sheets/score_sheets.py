"""Parsing of a sheet of an external model's scores. Rows identify their images as in a label sheet."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, cached_property

from classifier.sheets import score_scales
from classifier.sheets.columns import IMAGE_KEYS
from classifier.sheets.label_sheets import Choices, SheetRow
from classifier.sheets.label_words import UnclearWord
from classifier.sheets.score_cells import (
    LONGEST_NAME,
    Result,
    ScoreCells,
    answer_in,
    has_total,
    is_empty,
    number_in,
)
from classifier.sheets.score_columns import ScoreColumns
from classifier.sheets.score_models import FINDING, ONE_SCORE, OutsideModel
from classifier.sheets.score_summaries import summarise
from classifier.sheets.tables import BadTable, Cells, Table, squeeze

_SUM_TOLERANCE = 0.02


class ScoreSheet(ScoreColumns):
    def __init__(self, table: Table, choices: Choices, model: OutsideModel) -> None:
        # A sheet repeats a few findings' names in all of its rows, and comparing spellings is slow.
        self._resembled = cache(self._target_resembled_by)
        super().__init__(table, choices, model)
        self.summaries = summarise(model, self.rows) if self.rows else []
        findings = list(zip(model.targets, self._score_cells, strict=False)) if self.rows else []
        self.has_doubtful_scale = any(score_scales.scale_doubt(*each) for each in findings)
        obstacles = (score_scales.obstacle_to(model, *each) for each in findings)
        if obstacle := next(filter(None, obstacles), ""):
            self.obstacle, self.rows = obstacle, []

    @classmethod
    def of(cls, data: bytes, choices: Choices, model: OutsideModel) -> "ScoreSheet":
        sheet = cls(model.table_of(data), choices, model)
        if sheet.obstacle:
            raise BadTable(sheet.obstacle)
        return sheet

    @cached_property
    def _score_cells(self) -> list[ScoreCells]:
        """Return the cells of each target or class, from the rows that name an image."""
        rows = (self._cells(raw) for _, raw in self.table.rows if not self._is_total(raw))
        texts = [self._texts(cells) for cells in rows if any(cells[key] for key in IMAGE_KEYS)]
        columns = self._score_columns * (len(self._wanted) if FINDING in self.columns else 1)
        return [
            ScoreCells(
                self.columns[column],
                [each[place] for each in texts if each[place]],
                self.model.out_of,
                may_be_words=bool(self.model.targets),
            )
            for place, column in enumerate(columns)
        ]

    def _texts(self, cells: Mapping[str, str]) -> list[str]:
        """Return a row's cell for each target or class, whichever layout the sheet has."""
        if FINDING not in self.columns:
            return [cells[column] for column in self._wanted]
        scored = self._target_of(cells[FINDING])
        return [cells[ONE_SCORE] if each.code == scored else "" for each in self.model.targets]

    def _row(self, number: int, raw: Cells) -> SheetRow:
        row = self._scored(super()._row(number, raw))
        # A total is ignored only if it matches no image, so an image that is called "Max" keeps its score.
        return replace(row, is_remark=True) if self._is_total(raw) else row

    def _is_total(self, raw: Cells) -> bool:
        cells = self._cells(raw)
        return has_total([cells[key] for key in IMAGE_KEYS if cells[key]] or raw)

    def _scored(self, row: SheetRow) -> SheetRow:
        given = [row.cells[column] for column in self._score_columns]
        if row.problem or not any(given):
            # A row with a score but no image is reported as an error, and is not skipped as a footnote.
            has_result = any(number_in(text) or answer_in(text) for text in given)
            return replace(row, is_remark=row.is_remark and not has_result)
        try:
            if FINDING in self.columns and not self._target_of(row.cells[FINDING]):
                return row if is_empty(given[0]) else self._of_another_finding(row)
            texts = self._texts(row.cells)
            results = self._for_findings(texts) if self.model.targets else self._for_classes(texts)
        except UnclearWord as unclear:
            return replace(row, problem=str(unclear), is_remark=False)
        return replace(row, results=results, is_remark=False) if any(results) else row

    def _of_another_finding(self, row: SheetRow) -> SheetRow:
        if not (word := row.cells[FINDING]):
            raise UnclearWord(f"The row has a score but no finding. Fill in '{self.columns[FINDING]}'.")
        if name := self._resembled(squeeze(word[:LONGEST_NAME])):
            raise UnclearWord(
                f"'{word[:40]}' may mean {name}. If it does, write {name}. If not, remove the row."
            )
        reason = f"This row scores '{word[:40]}', which is not being imported."
        return replace(row, left_out=reason, is_remark=False)

    def _target_resembled_by(self, word: str) -> str:
        """Return the name of the target finding that this unknown word resembles or contains, or ""."""
        if word in self._codes:
            return ""
        for target in self.model.targets:
            names = [name for name in map(squeeze, target.names) if len(name) > 4 and not name[-3:].isdigit()]
            if any(name in word for name in names) or get_close_matches(word, names, cutoff=0.85):
                return target.name
        return ""

    def _for_findings(self, texts: list[str]) -> tuple[Result | None, ...]:
        results = []
        for target, text, cells in zip(self.model.targets, texts, self._score_cells, strict=True):
            try:
                results.append(cells.read(text))
            except UnclearWord as unclear:
                raise UnclearWord(f"{target.name}: {unclear}") from None
        return tuple(results)

    def _for_classes(self, texts: list[str]) -> tuple[Result | None, ...]:
        results = tuple(cells.read(text) for text, cells in zip(texts, self._score_cells, strict=True))
        values = [each.value for each in results if each and each.value is not None]
        if any(results) and len(values) < len(results):
            raise UnclearWord("Each of the three classes needs a probability. Complete the row, or empty it.")
        if values and abs(sum(values) - 1) > _SUM_TOLERANCE:
            raise UnclearWord(f"The three probabilities add up to {sum(values):.2f}, not to 1.")
        return results
