"""Measured figures as tables of plain text, for the model card and for `evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from classifier.labels import LABEL_NAMES, LABELS

Figures = Mapping[str, Any]
UNDEFINED = "undefined"


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]

    def as_markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join(
            "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
        )

    def as_text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def number(value: float | None, form: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, form)


def percent(estimate: Figures) -> str:
    return _with_interval(estimate, 100, ".1f", "%")


def ratio(estimate: Figures) -> str:
    return _with_interval(estimate, 1, ".2f", "")


def count(estimate: Figures) -> str:
    return (
        f"{round(estimate['value'] * estimate['n']):,} of {estimate['n']:,}" if estimate["n"] else UNDEFINED
    )


def _with_interval(estimate: Figures, scale: int, form: str, unit: str) -> str:
    if estimate["value"] is None:
        return UNDEFINED
    value = f"{scale * estimate['value']:{form}}{unit}"
    if estimate["low"] is None:
        return value
    return f"{value} ({scale * estimate['low']:{form}} to {scale * estimate['high']:{form}})"


def headline(columns: Mapping[str, Figures]) -> TextTable:
    def cells(figures: Figures) -> dict[str, str]:
        covid19 = figures["covid19"]
        return {
            "Films": f"{figures['n']:,}",
            "Held by the gate": str(figures["held"]),
            "Accuracy": percent(figures["accuracy"]),
            "Cohen's kappa": ratio(figures["kappa"]),
            "Accuracy, normal against abnormal": percent(figures["abnormality_accuracy"]),
            "COVID-19 sensitivity": percent(covid19["sensitivity"]),
            "COVID-19 specificity": percent(covid19["specificity"]),
            "COVID-19 accuracy": percent(covid19["accuracy"]),
            "COVID-19 F1": number(covid19["f1"]),
            "COVID-19 films called abnormal": percent(figures["covid19_called_abnormal"]),
            "Normal films called COVID-19": percent(figures["normals_called_covid19"]),
            "Expected calibration error": number(figures["calibration_error"]),
            "Flagged uncertain": percent(figures["uncertain"]),
            "Accuracy of the rest": percent(figures["sure_accuracy"]),
        }

    table = [cells(figures) for figures in columns.values()]
    return TextTable(["Figure", *columns], [[name, *(column[name] for column in table)] for name in table[0]])


def with_and_without_held(figures: Figures) -> TextTable:
    named = {
        "Scored films only": figures["scored_only"],
        "Held films counted as wrong": figures["held_as_wrong"],
    }
    rows = [
        [name, f"{each['n']:,}", percent(each["accuracy"]), ratio(each["kappa"])]
        for name, each in named.items()
    ]
    return TextTable(["Counting", "Films", "Accuracy", "Kappa"], rows)


def groups(named: Mapping[str, Figures]) -> TextTable:
    header = ["Group", "Films", "Accuracy", "Kappa", "COVID-19 sensitivity", "Normals called COVID-19"]

    def cells(figures: Figures) -> Sequence[str]:
        # Kappa is 0 whatever the model does when a group holds only one class.
        mixed = sum(map(any, figures["confusion_matrix"])) > 1
        return (
            f"{figures['n']:,}",
            percent(figures["accuracy"]),
            ratio(figures["kappa"]) if mixed else UNDEFINED,
            percent(figures["covid19"]["sensitivity"]),
            percent(figures["normals_called_covid19"]),
        )

    return TextTable(header, [[name, *cells(figures)] for name, figures in named.items()])


def confusion(figures: Figures) -> TextTable:
    names = [LABEL_NAMES[label] for label in LABELS]
    rows = [[name, *map(str, row)] for name, row in zip(names, figures["confusion_matrix"], strict=True)]
    return TextTable(["Confirmed", *(f"Called {label}" for label in LABELS)], rows)


def classes(figures: Figures) -> TextTable:
    named = {LABEL_NAMES[label]: figures["per_class"][label] for label in LABELS}
    named |= {"Macro mean": figures["macro"], "Weighted mean": figures["weighted"]}
    rows = [
        [name, *(number(each[figure]) for figure in ("precision", "recall", "f1")), f"{each['n']:,}"]
        for name, each in named.items()
    ]
    return TextTable(["Class", "Precision (PPV)", "Recall (sensitivity)", "F1", "Films"], rows)
