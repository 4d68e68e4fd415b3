"""A sheet of another model's scores. It names its images in the same ways as a label sheet."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property

from classifier.sheets.columns import (
    COLUMNS,
    CONFIRMED_HEADINGS,
    IMAGE_KEYS,
    IMAGE_KEYS_IN_WORDS,
    SCORE_COLUMNS,
    Spellings,
    by_heading,
    table_of,
)
from classifier.sheets.finding_words import COMMON_SPELLINGS, FINDING_HEADINGS, NO_FINDING
from classifier.sheets.label_sheets import Choices, Sheet, SheetRow
from classifier.sheets.label_words import UnclearWord
from classifier.sheets.tables import BadTable, Cells, Table, squeeze

ONE_SCORE, *THREE_SCORES = SCORE_COLUMNS
FINDING = "finding"
"""The column that says what each row scores, in a sheet with one row per finding."""
_KEYS = {column: COLUMNS[column] for column in (*IMAGE_KEYS, "patient_id", "site")}
_ANY_SCORE = ["probability", "prob", "model score", "ai score", "abnormality score"]
_THREE: Spellings = {column: [f"prob {column[2:]}", f"probability {column[2:]}"] for column in THREE_SCORES}
_NUMBER = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
_NO_SCORE = ("", "-", "na", "n/a", "nan", "null", "none")
_SUM_TOLERANCE = 0.02
# One of these words, in a text that does not end like a file's name.
_TOTAL = re.compile(
    r"(?!.*\.[a-z]{3,5}$)(?:.*\s)?"
    r"(?:(?:sub-?)?totals?|sum|mean|average|avg|median|min|minimum|max|maximum|count|overall|sd)"
    r"(?:[\s:(].*|\.)?",
    re.IGNORECASE,
)
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Target:
    """A finding that a model scores."""

    code: str
    name: str
    threshold: float
    """The score from which the finding is called present, from 0 to 1."""
    standard_codes: list[str] = field(default_factory=list)
    """Its SNOMED CT and RadLex codes."""

    @property
    def names(self) -> list[str]:
        return [self.code, self.name, *self.standard_codes, *COMMON_SPELLINGS.get(self.code, ())]

    @property
    def headings(self) -> list[str]:
        return [f"{each} {word}" for each in self.names for word in ("", "score", "probability")]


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
        by_row: Spellings = {FINDING: [], ONE_SCORE: _ANY_SCORE} if self.targets else {}
        return {**_KEYS, **by_row, **self.score_columns}

    def table_of(self, data: bytes) -> Table:
        of_findings = {each.code: each.headings for each in self.targets}
        return table_of(data, self.spellings, of_findings, percentages=True)


def _is_finding_heading(heading: str) -> bool:
    return squeeze(heading) in map(squeeze, FINDING_HEADINGS)


class ScoreSheet(Sheet):
    def __init__(self, table: Table, choices: Choices, model: OutsideModel) -> None:
        self.model = model
        self._wanted = list(model.score_columns)
        self._target_names = {each.code: each.name for each in model.targets}
        self._codes = by_heading(COMMON_SPELLINGS) | by_heading(
            {each.code: each.names for each in model.targets}
        )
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
        if column == FINDING:
            return "finding that each row scores"
        return self._target_names.get(column) or super().name_of(column)

    def _columns(self) -> tuple[dict[str, str], str]:
        columns, doubt = super()._columns()
        own_headings = by_heading({each.code: each.headings for each in self.model.targets})
        says_what_is_scored = squeeze(columns.get(ONE_SCORE, "")) in own_headings or (
            ONE_SCORE not in columns and columns.keys() & self._target_names
        )
        if says_what_is_scored or not self.model.targets or FINDING in self.choices.columns:
            return columns, doubt
        # It is proposed even while there is a doubt, or the preview's form would submit "no column" for it.
        columns, further_doubt = self._with_finding_column(columns)
        return columns, doubt or further_doubt

    def _with_finding_column(self, columns: dict[str, str]) -> tuple[dict[str, str], str]:
        """Add the column that says what each row scores. Ask if it could be a diagnosis instead."""
        free = [name for name in self.table.names if name not in columns.values()]
        if not (candidates := list(filter(self._could_name_findings, free))):
            return columns, ""
        heading = next(filter(_is_finding_heading, candidates), candidates[0])
        proposed = columns | {FINDING: heading}
        # A sheet can give both the code and the name of a finding, and then either will do.
        readings = {tuple(map(self._target_of, self._filled(name))) for name in candidates}
        if len(readings) > 1:
            first, second, *_ = candidates
            return proposed, f"The columns '{first}' and '{second}' could both be '{FINDING}'. Choose one."
        words = set(map(squeeze, self._filled(heading)))
        is_evident = any(map(_is_finding_heading, candidates)) and words.isdisjoint(NO_FINDING)
        is_all_targets = all(readings.pop())
        if is_all_targets and not is_evident and self._wanted == [ONE_SCORE]:
            return columns, ""
        if is_evident or is_all_targets or self._repeats_images(columns, heading):
            return proposed, ""
        if not (words.isdisjoint(NO_FINDING) or any(map(_is_finding_heading, candidates))):
            return columns, ""  # One row per image, some of which say "normal": this is a diagnosis.
        return proposed, (
            f"The column '{heading}' names findings. If it says which finding each row scores, choose it as "
            f"'{FINDING}'. If it is a diagnosis or a note, choose no column as '{FINDING}'."
        )

    def _could_name_findings(self, heading: str) -> bool:
        words = [squeeze(cell) for cell in self._filled(heading)]
        if not words or squeeze(heading) in map(squeeze, CONFIRMED_HEADINGS):
            return False
        known = sum(word in self._codes for word in words)
        if _is_finding_heading(heading):
            return bool(known) or not set(words) <= {"0", "1", "yes", "no", "true", "false"}
        # Under another heading, the names must be more than an occasional comment.
        return 5 * known >= len(words) or len({self._codes[w] for w in words if w in self._codes}) > 1

    def _repeats_images(self, columns: dict[str, str], heading: str) -> bool:
        """Return whether most images have several rows that differ under this heading."""
        places = [self.table.names.index(columns[key]) for key in IMAGE_KEYS if key in columns]
        place = self.table.names.index(heading)
        words: dict[tuple[str, ...], set[str]] = {}
        for _, cells in self.table.rows:
            key = tuple(cells[each] for each in places if each < len(cells))
            words.setdefault(key, set()).update(filter(None, cells[place : place + 1]))
        return 2 * sum(len(each) > 1 for each in words.values()) >= len(words)

    def _target_of(self, text: str) -> str:
        """Return the code of the target that this text names, or "" for none."""
        code = self._codes.get(squeeze(text), "")
        return code if code in self._target_names else ""

    @property
    def _score_columns(self) -> list[str]:
        return [ONE_SCORE] if FINDING in self.columns else self._wanted

    def _plausible(self, column: str, headings: list[str]) -> list[str]:
        """Leave out a finding's column beside a column of scores, unless it could hold scores too."""
        if column == FINDING:
            return []  # Its cells decide too, once the other columns are known.
        if column == ONE_SCORE and column not in self._wanted and self._has_a_column_for_each_target():
            return []
        bare = {squeeze(text) for each in self.model.targets for text in each.names}
        return [
            heading
            for heading in headings
            if len(headings) == 1 or squeeze(heading) not in bare or self._could_hold_scores(heading)
        ] or headings

    def _has_a_column_for_each_target(self) -> bool:
        spelt = by_heading(self.model.score_columns)
        headed = {spelt.get(squeeze(heading)) for heading in self.table.header}
        return all(code in headed or self.choices.columns.get(code) for code in self._wanted)

    def _could_hold_scores(self, heading: str) -> bool:
        """Return whether it has any number but 0 and 1, which are likelier to be references."""
        numbers = filter(None, map(_NUMBER.fullmatch, self._filled(heading)))
        return any(float(number[1].replace(",", ".")) not in (0, 1) for number in numbers)

    def _what_is_missing(self) -> str:
        if (missing := super()._what_is_missing()) or FINDING not in self.columns:
            return missing
        heading = self.columns[FINDING]
        words = list(dict.fromkeys(self._filled(heading)))
        named = set(map(self._target_of, words))
        if not (absent := [name for code, name in self._target_names.items() if code not in named]):
            return ""
        listed = ", ".join(f"'{word[:40]}'" for word in words[:12]) or "nothing"
        return (
            f"No row scores {absent[0]}: the column '{heading}' has {listed}. Write the finding's code or "
            f"name there. If that column does not say what each row scores, choose no column as '{FINDING}'."
        )

    def _missing_columns(self) -> str:
        if not self.columns.keys() & IMAGE_KEYS:
            return IMAGE_KEYS_IN_WORDS
        missing = [column for column in self._score_columns if column not in self.columns]
        return " or ".join(f"'{each}'" for each in missing + [*self._target_names] * (missing == [ONE_SCORE]))

    def _row(self, number: int, raw: Cells) -> SheetRow:
        row = self._scored(super()._row(number, raw))
        # A total is ignored only if it matches no image, so an image that is called "Max" keeps its score.
        return replace(row, is_remark=True) if self._is_total(raw) else row

    def _is_total(self, raw: Cells) -> bool:
        cells = self._cells(raw)
        texts = [cells[key] for key in IMAGE_KEYS if cells[key]] or raw
        return any(_TOTAL.fullmatch(text) for text in texts if len(text) <= _LONGEST_NAME)

    def _scored(self, row: SheetRow) -> SheetRow:
        texts = [unicodedata.normalize("NFKC", row.cells[column]) for column in self._score_columns]
        if row.problem or all(text.lower() in _NO_SCORE for text in texts):
            # A row that has a score and names no image is a problem, and not a footnote.
            return replace(row, is_remark=row.is_remark and not any(map(_NUMBER.fullmatch, texts)))
        try:
            if FINDING in self.columns:
                return self._of_one_finding(replace(row, is_remark=False), texts[0])
            scores = self._for_findings(texts) if self.model.targets else self._for_classes(texts)
        except UnclearWord as unclear:
            return replace(row, problem=str(unclear), is_remark=False)
        return replace(row, scores=scores, is_remark=False)

    def _of_one_finding(self, row: SheetRow, text: str) -> SheetRow:
        """Read a row of a sheet that has one row per finding."""
        if not (word := row.cells[FINDING]):
            raise UnclearWord(f"The row has a score but no finding. Fill in '{self.columns[FINDING]}'.")
        if code := self._target_of(word):
            texts = [text if each.code == code else "" for each in self.model.targets]
            return replace(row, scores=self._for_findings(texts))
        if name := self._resembled(squeeze(word[:_LONGEST_NAME])):
            raise UnclearWord(
                f"'{word[:40]}' may mean {name}. If it does, write {name}. If not, remove the row."
            )
        return replace(row, left_out=f"This row scores '{word[:40]}', which is not being imported.")

    def _resembled(self, word: str) -> str:
        """Return the name of a target of which this unknown word may be a misspelling or a part."""
        if word in self._codes:
            return ""
        for target in self.model.targets:
            names = [name for name in map(squeeze, target.names) if len(name) > 4 and not name[-3:].isdigit()]
            if any(name in word for name in names) or get_close_matches(word, names, cutoff=0.85):
                return target.name
        return ""

    def _for_findings(self, texts: list[str]) -> tuple[float | None, ...]:
        scores = []
        columns = [ONE_SCORE] * len(texts) if FINDING in self.columns else self._wanted
        for target, text, column in zip(self.model.targets, texts, columns, strict=True):
            try:
                scores.append(None if text.lower() in _NO_SCORE else self._score(text, column))
            except UnclearWord as unclear:
                raise UnclearWord(f"{target.name}: {unclear}") from None
        return tuple(scores)

    def _for_classes(self, texts: list[str]) -> tuple[float, ...]:
        scores = tuple(map(self._score, texts, self._wanted))
        if abs(sum(scores) - 1) > _SUM_TOLERANCE:
            raise UnclearWord(f"The three probabilities add up to {sum(scores):.2f}, not to 1.")
        return scores

    @cached_property
    def _of_doubtful_scale(self) -> set[str]:
        """Return the columns in which a plain 0.5 could mean either 50% or a half of one percent."""
        rows = [self._cells(raw) for _, raw in self.table.rows if not self._is_total(raw)]
        doubtful = set()
        for column in self._score_columns:
            texts = (unicodedata.normalize("NFKC", cells[column]) for cells in rows)
            numbers = list(filter(None, map(_NUMBER.fullmatch, texts)))
            has_percentages = any(number[2] for number in numbers)
            if self.model.out_of > 1:
                is_doubtful = has_percentages
            else:
                has_large = any(not each[2] and float(each[1].replace(",", ".")) > 1 for each in numbers)
                is_doubtful = has_large and (has_percentages or "%" in self.columns[column])
            if is_doubtful:
                doubtful.add(column)
        return doubtful

    def _score(self, text: str, column: str) -> float:
        if not (number := _NUMBER.fullmatch(text)):
            raise UnclearWord(f"'{text[:40]}' is not a score from 0 to {self.model.out_of:g}.")
        value = float(number[1].replace(",", "."))
        if number[2] and value > 100:
            raise UnclearWord(f"{text[:40]} is above 100%. Check the cell's value and its format.")
        if not number[2] and 0 < value <= 1 and column in self._of_doubtful_scale:
            raise UnclearWord(
                f"{text[:40]} has no % sign in a column of percentages, so it could mean {value * 100:g}% "
                f"or {value:g}%. Write it as a percentage."
            )
        score = value / (100 if number[2] else self.model.out_of)
        if score > 1:
            raise UnclearWord(f"{text[:40]} is above {self.model.out_of:g}. Say what the scores are out of.")
        return round(score, 12)
