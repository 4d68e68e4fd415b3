"""Summaries of a sheet's scores, which are shown in the import preview."""

from collections.abc import Sequence
from dataclasses import dataclass

from classifier.labels import LABEL_NAMES, LABELS, label_of
from classifier.sheets.label_sheets import SheetRow
from classifier.sheets.score_cells import FAILED, SUSPECTED, Result
from classifier.sheets.score_models import OutsideModel, on_scale

EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    row: int
    result: Result
    positive: bool | None

    def __str__(self) -> str:
        call = {True: " (positive)", False: " (negative)", None: ""}[self.positive]
        return f"Row {self.row}: {self.result}{call}"


@dataclass(frozen=True)
class ScoreSummary:
    """A summary of the results for one finding or class. Scores are on the sheet's own scale."""

    code: str
    name: str
    out_of: float
    threshold: float | None
    lowest: float | None
    highest: float | None
    results: int
    """The number of rows that have a score or an answer, not counting failures."""
    positive: int | None
    """The number of positive results, or of rows predicted as this class.

    None if scores have no threshold.
    """
    suspected: int
    failed: int
    examples: list[Example]

    @property
    def in_words(self) -> str:
        if self.lowest is None:
            sentences = [f"Answers without a number: {self.results:,}."]
        else:
            extent = f"from {self.lowest:g} to {self.highest:g} out of {self.out_of:g}"
            sentences = [f"{self.results:,} score{'s' * (self.results != 1)} {extent}."]
        if self.positive is not None:
            rule = "" if self.threshold is None else f" at the threshold {self.threshold:g}"
            suspected = f", of which {self.suspected:,} suspected" * bool(self.suspected)
            sentences.append(f"Positive{rule}: {self.positive:,} of {self.results:,}{suspected}.")
        return " ".join(sentences + [f"The model failed on {self.failed:,} more."] * bool(self.failed))


def summarise(model: OutsideModel, rows: Sequence[SheetRow]) -> list[ScoreSummary]:
    """Summarise the rows that have results, whether or not they match an image. Totals are left out."""
    rows = [row for row in rows if row.results and not row.is_remark]
    summaries = []
    for place, target in enumerate(model.targets):
        results = ((row.number, row.results[place]) for row in rows)
        calls = [
            Example(number, each, each.is_positive(target.threshold)) for number, each in results if each
        ]
        summaries.append(_summary(target.code, target.name, target.threshold, model.out_of, calls))
    for place, label in enumerate(() if model.targets else LABELS):
        calls = [
            Example(row.number, result, label_of(row.probabilities) == label)
            for row in rows
            if (result := row.results[place])
        ]
        summaries.append(_summary(label, LABEL_NAMES[label], None, model.out_of, calls))
    return summaries


def _summary(
    code: str, name: str, threshold: float | None, out_of: float, calls: list[Example]
) -> ScoreSummary:
    answered = [each for each in calls if each.result.answer != FAILED]
    values = [each.result.value for each in calls if each.result.value is not None]
    positives = [each.positive for each in answered]
    return ScoreSummary(
        code=code,
        name=name,
        out_of=out_of,
        threshold=None if threshold is None else on_scale(threshold, out_of),
        lowest=on_scale(min(values), out_of) if values else None,
        highest=on_scale(max(values), out_of) if values else None,
        results=len(answered),
        positive=None if None in positives else positives.count(True),
        suspected=sum(each.result.answer == SUSPECTED for each in calls),
        failed=len(calls) - len(answered),
        examples=calls[:EXAMPLES],
    )
