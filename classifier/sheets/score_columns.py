"""Detection of a score sheet's layout: which columns hold scores, and which names the finding scored."""

from dataclasses import replace

from classifier.sheets.columns import CONFIRMED_HEADINGS, IMAGE_KEYS, IMAGE_KEYS_IN_WORDS, by_heading
from classifier.sheets.finding_words import COMMON_SPELLINGS, FINDING_HEADINGS, NO_FINDING
from classifier.sheets.label_sheets import Choices, Sheet
from classifier.sheets.score_cells import answer_in, has_total, number_in
from classifier.sheets.score_models import FINDING, ONE_SCORE, OutsideModel
from classifier.sheets.tables import Table, squeeze

_ENOUGH_NORMAL_ROWS = 3


def _is_finding_heading(heading: str) -> bool:
    return squeeze(heading) in map(squeeze, FINDING_HEADINGS)


class ScoreColumns(Sheet):
    def __init__(self, table: Table, choices: Choices, model: OutsideModel) -> None:
        self.model = model
        self._wanted = list(model.score_columns)
        self._target_names = {each.code: each.name for each in model.targets}
        self._codes = by_heading(COMMON_SPELLINGS) | by_heading(
            {each.code: each.names for each in model.targets}
        )
        # The user may identify the single score column by the finding's code.
        if self._wanted == [ONE_SCORE]:
            columns = choices.columns.items()
            renamed = {ONE_SCORE if key in self._target_names else key: name for key, name in columns}
            choices = replace(choices, columns=renamed)
        super().__init__(table, choices, model.spellings)

    def name_of(self, column: str) -> str:
        if column == FINDING:
            return "finding that each row scores"
        return self._target_names.get(column) or super().name_of(column)

    def _columns(self) -> tuple[dict[str, str], str]:
        columns, doubt = super()._columns()
        for column in self._wanted:
            if not doubt and (doubt := self._could_be_a_reference(column, columns)):
                del columns[column]
        own_headings = by_heading({each.code: each.headings for each in self.model.targets})
        says_what_is_scored = squeeze(columns.get(ONE_SCORE, "")) in own_headings or (
            ONE_SCORE not in columns and columns.keys() & self._target_names
        )
        if says_what_is_scored or not self.model.targets or FINDING in self.choices.columns:
            return columns, doubt
        # Propose a finding column even if there is already an error. Otherwise the preview form would submit
        # "no column" for it.
        columns, further_doubt = self._with_finding_column(columns)
        return columns, doubt or further_doubt

    def _could_be_a_reference(self, column: str, columns: dict[str, str]) -> str:
        """Return an error message if a finding's yes/no column might hold reference labels, and not results.

        This applies only if another column could hold the model's results.
        """
        heading = columns.get(column, "")
        if column in self.choices.columns or squeeze(heading) not in self._codes:
            return ""
        if self._could_hold_scores(heading) or not self._holds_results(heading):
            return ""
        others = (name for name in self.table.names if name not in columns.values())
        rivals = (name for name in others if squeeze(name) not in self._codes and self._holds_results(name))
        if not (rival := next(rivals, "")):
            return ""
        return (
            f"The column '{heading}' holds only yes and no, so it could be a reference standard, and the "
            f"model's results could be in '{rival[:40]}'. Choose the model's column as '{column}'."
        )

    def _holds_results(self, heading: str) -> bool:
        cells = self._filled(heading)
        return 2 * sum(bool(number_in(cell) or answer_in(cell)) for cell in cells) >= len(cells) > 0

    def _with_finding_column(self, columns: dict[str, str]) -> tuple[dict[str, str], str]:
        """Return the columns, adding the one that names the finding each row scores, and an error message.

        The message asks the user to choose if that column is ambiguous or could hold a diagnosis instead.
        """
        free = [name for name in self.table.names if name not in columns.values()]
        if not (candidates := list(filter(self._could_name_findings, free))):
            return columns, ""
        heading = next(filter(_is_finding_heading, candidates), candidates[0])
        proposed = columns | {FINDING: heading}
        # Several candidate columns are fine if they agree, as when one has a finding's code and another its
        # name.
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
            # There is one row per image, and some say "normal": this is a diagnosis or a prediction.
            return columns, self._could_be_confidences(columns, heading)
        return proposed, (
            f"The column '{heading}' names findings. If it says which finding each row scores, choose it as "
            f"'{FINDING}'. If it is a diagnosis or a note, choose no column as '{FINDING}'."
        )

    def _could_be_confidences(self, columns: dict[str, str], heading: str) -> str:
        """Return an error message if every "normal" row has a high score.

        Such scores are probably the model's confidence in its predicted label, and not scores for the
        finding.
        """
        if ONE_SCORE not in columns:
            return ""
        label, score = (self.table.names.index(name) for name in (heading, columns[ONE_SCORE]))
        rows = (cells for _, cells in self.table.rows if len(cells) > max(label, score))
        normal = filter(
            None, (number_in(cells[score]) for cells in rows if squeeze(cells[label]) in NO_FINDING)
        )
        are_high = [2 * each.value >= (100 if each.is_percentage else self.model.out_of) for each in normal]
        if not all(are_high) or len(are_high) < (1 if "predict" in squeeze(heading) else _ENOUGH_NORMAL_ROWS):
            return ""
        return (
            f"Every row that '{heading}' calls normal has a high score, so '{columns[ONE_SCORE]}' may be the "
            "confidence in that label and not the score for the finding. Export the finding's own score. "
            f"If this is that score, choose no column as '{FINDING}'."
        )

    def _could_name_findings(self, heading: str) -> bool:
        words = [squeeze(cell) for cell in self._filled(heading)]
        if not words or squeeze(heading) in map(squeeze, CONFIRMED_HEADINGS):
            return False
        known = sum(word in self._codes for word in words)
        if _is_finding_heading(heading):
            return bool(known) or not set(words) <= {"0", "1", "yes", "no", "true", "false"}
        # If the heading does not suggest findings, at least a fifth of the cells must name one, or the cells
        # must name several different ones.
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
        """Return the candidate headings that could hold the model's scores for this column.

        If there are several, a heading that is only a finding's name is dropped unless its cells look like
        scores.
        """
        if column == FINDING:
            return []  # `_with_finding_column` detects this column from its cells, once the others are known.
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
        """Return whether the column has a number other than 1, 0 and -1, which suggest reference labels."""
        place = self.table.names.index(heading)
        texts = (cells[place] for _, cells in self.table.rows if place < len(cells) and not has_total(cells))
        numbers = filter(None, map(number_in, texts))
        return any(each.is_percentage or each.value not in (-1, 0, 1) for each in numbers)

    def _what_is_missing(self) -> str:
        if not self.table.rows:
            return "The sheet has no rows below its header."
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
        if missing == [ONE_SCORE]:
            missing += self._target_names
        names = " or ".join(f"'{each}'" for each in missing)
        is_by_row = missing and ONE_SCORE in self.columns
        return f"{names}, and no column '{FINDING}' that says what each row scores" if is_by_row else names
