"""The user's description of the external model whose scores a sheet holds."""

from dataclasses import dataclass, field

from classifier.sheets.columns import COLUMNS, IMAGE_KEYS, SCORE_COLUMNS, Spellings, table_of
from classifier.sheets.finding_words import COMMON_SPELLINGS
from classifier.sheets.tables import Table

ONE_SCORE, *THREE_SCORES = SCORE_COLUMNS
FINDING = "finding"
"""The column that says what each row scores, in a sheet with one row per finding."""
_KEYS = {column: COLUMNS[column] for column in (*IMAGE_KEYS, "patient_id", "site")}
_ANY_SCORE = ["probability", "prob", "model score", "ai score", "abnormality score"]
_THREE: Spellings = {column: [f"prob {column[2:]}", f"probability {column[2:]}"] for column in THREE_SCORES}


def to_share(number: float, out_of: float) -> float:
    """Convert a score or threshold to the scale from 0 to 1.

    Both are rounded in the same way, so a score that equals the threshold still does afterwards.
    """
    return round(number / out_of, 12)


def on_scale(share: float, out_of: float) -> float:
    """Convert a score or a threshold back to the sheet's scale."""
    return float(f"{share * out_of:.10g}")


@dataclass(frozen=True)
class Target:
    """A finding that a model scores."""

    code: str
    name: str
    threshold: float | None
    """The lowest score that counts as positive, from 0 to 1, or None if no threshold was given."""
    standard_codes: list[str] = field(default_factory=list)
    """The finding's SNOMED CT and RadLex codes."""
    is_stored: bool = False
    """Whether this finding was imported for the model before.

    If so, a threshold of None means yes/no results.
    """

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
    """The findings that the model scores. It is empty for a model that gives three class probabilities."""
    out_of: float = 1
    confirm_scale: bool = False
    """Whether the user has confirmed a scale or a threshold that looks mistaken."""
    replace: bool = False
    """Whether the sheet's scores overwrite stored scores that differ from them."""

    @property
    def score_columns(self) -> Spellings:
        """Return the columns that hold the model's scores, in the order of `SheetRow.results`."""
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
