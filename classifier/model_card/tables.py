"""Formatting of measured figures as plain-text tables, for the model card and the `evaluate` command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from classifier.labels import COVID19, LABEL_NAMES, LABELS, NORMAL, OTHER_FINDING, TRAINING_LABELS

Figures = Mapping[str, Any]
UNDEFINED = "\N{EN DASH}"
FEWEST_TO_COMPARE = 30
VERIFIED_ADULTS = "test, adults with verified labels"
IMAGE_KINDS = {**LABEL_NAMES, OTHER_FINDING: "Other finding"}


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


def area(estimate: Figures) -> str:
    return _with_interval(estimate, 1, ".3f", "")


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
    """Return the main metrics with one column per group of images, omitting any that are not recorded."""

    def cells(figures: Figures) -> dict[str, str | None]:
        def of(name: str, form: Callable[[Figures], str] = percent) -> str | None:
            return form(figures[name]) if name in figures else None

        covid19 = figures["covid19"]
        return {
            "Images": f"{figures['n']:,}",
            "Held by the gate": str(figures["held"]),
            "Accuracy": of("accuracy"),
            "Cohen's kappa": of("kappa", ratio),
            "Accuracy, normal against abnormal": of("abnormality_accuracy"),
            "AUC, normal against abnormal": of("abnormality_auc", area),
            "COVID-19 sensitivity": percent(covid19["sensitivity"]),
            "COVID-19 specificity": percent(covid19["specificity"]),
            "COVID-19 accuracy": percent(covid19["accuracy"]),
            "COVID-19 F1": number(covid19["f1"]),
            "COVID-19 images called abnormal": of("covid19_called_abnormal"),
            "Normal images called abnormal": of("normals_called_abnormal"),
            "Normal images called COVID-19": of("normals_called_covid19"),
            "Normal images called COVID-19, unflagged": of("normals_called_covid19_unflagged"),
            "Expected calibration error": number(figures["calibration_error"]),
            "Flagged uncertain": of("uncertain"),
            "Accuracy of unflagged results": of("sure_accuracy"),
        }

    table = [cells(figures) for figures in columns.values()]
    rows = [[name, *(column[name] or "" for column in table)] for name in table[0] if table[0][name]]
    return TextTable(["Figure", *columns], rows)


def _in_order(rows: Sequence[Figures]) -> list[tuple[str, Figures]]:
    """Return a manifest's "calls" rows with display names, sorted by label, external sources last."""
    ordered = sorted(
        rows,
        key=lambda row: (-TRAINING_LABELS.index(row["label"]), row["split"] == "external", row["source"]),
    )
    return [(f"{IMAGE_KINDS[row['label']]} ({row['source']}, {row['split']})", row) for row in ordered]


def calls(rows: Sequence[Figures]) -> TextTable:
    header = ["Images", "Number", "Called pneumonia or COVID-19", "Called COVID-19", "Flagged uncertain"]
    return TextTable(
        header,
        [
            [
                name,
                f"{row['pneumonia']['n']:,}",
                *(percent(row[each]) for each in ("pneumonia", "covid19", "uncertain")),
            ]
            for name, row in _in_order(rows)
        ],
    )


def of_the_mix(mix: Figures) -> dict[str, str]:
    return {
        "AUC of pneumonia against other findings": area(mix["auc_against"][OTHER_FINDING]),
        "AUC of pneumonia against normals": area(mix["auc_against"][NORMAL]),
        "Accuracy": percent(mix["accuracy"]),
        "Positive predictive value": percent(mix["positive_predictive_value"]),
        "Negative predictive value": percent(mix["negative_predictive_value"]),
        "Flagged uncertain": percent(mix["uncertain"]),
        "Accuracy of unflagged results": percent(mix["sure_accuracy"]),
    }


def calibration(bins: Sequence[Figures]) -> TextTable:
    rows = [
        [
            "{:.0%} to {:.0%}".format(*each["range"]),
            f"{each['present']['n']:,}",
            f"{each['probability']:.1%}",
            percent(each["present"]),
        ]
        for each in bins
    ]
    return TextTable(["Probability of pneumonia", "Images", "Mean probability", "Had pneumonia"], rows)


def side_by_side(models: Mapping[str, Figures], changes: Mapping[str, str]) -> TextTable:
    """Return a table that compares several manifests' "results". `changes` names the stability tests."""

    def cells(results: Figures) -> dict[str, str]:
        found = {
            f"Called pneumonia or COVID-19: {name}": row["pneumonia"]
            for name, row in _in_order(results.get("calls", []))
        }
        for split, figures in results["splits"].items():
            for source, group in figures["by_source"].items():
                if group["normals_called_covid19"]["n"] >= FEWEST_TO_COMPARE:
                    found[f"Called COVID-19: Normal ({source}, {split})"] = group["normals_called_covid19"]
        if "tuberculosis" in results:
            found["Called COVID-19: Tuberculosis"] = results["tuberculosis"][COVID19]
        for split, figures in results["splits"].items():
            for name, figure in (
                ("Normal", "normals_called_abnormal"),
                ("COVID-19", "covid19_called_abnormal"),
            ):
                found[f"Called pneumonia or COVID-19: {name} (all of {split})"] = figures[figure]
            found[f"Called COVID-19: COVID-19 (all of {split})"] = figures["covid19"]["sensitivity"]
            found[f"Flagged uncertain: {split}"] = figures["uncertain"]
        found |= {f"Label kept: {changes[name]}": each for name, each in results.get("stability", {}).items()}
        shown = {name: percent(share) for name, share in found.items() if share["n"]}
        if results.get("mix"):
            shown |= {f"Realistic mix: {name}": each for name, each in of_the_mix(results["mix"]).items()}
        if "sound_adults" in results:
            shown[f"Kappa of the three classes: {VERIFIED_ADULTS}"] = ratio(results["sound_adults"]["kappa"])
        return shown

    table = [cells(results) for results in models.values()]
    shared = [name for name in table[0] if all(name in column for column in table)]
    return TextTable(["Figure", *models], [[name, *(column[name] for column in table)] for name in shared])


def with_and_without_held(figures: Figures) -> TextTable:
    named = {
        "Scored images only": figures["scored_only"],
        "Held images counted as wrong": figures["held_as_wrong"],
    }
    rows = [
        [name, f"{each['n']:,}", percent(each["accuracy"]), ratio(each["kappa"])]
        for name, each in named.items()
    ]
    return TextTable(["Counting", "Images", "Accuracy", "Kappa"], rows)


def groups(named: Mapping[str, Figures]) -> TextTable:
    header = ["Group", "Images", "Accuracy", "Kappa", "AUC, abnormal", "COVID-19 sensitivity"]

    def cells(figures: Figures) -> Sequence[str]:
        # Kappa is 0 whatever the model does when a group holds only one class.
        mixed = sum(map(any, figures["confusion_matrix"])) > 1
        return (
            f"{figures['n']:,}",
            percent(figures["accuracy"]),
            ratio(figures["kappa"]) if mixed else UNDEFINED,
            area(figures["abnormality_auc"]) if "abnormality_auc" in figures else "not measured",
            percent(figures["covid19"]["sensitivity"]),
            percent(figures["normals_called_covid19"]),
        )

    header.append("Normals called COVID-19")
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
    return TextTable(["Class", "Precision (PPV)", "Recall (sensitivity)", "F1", "Images"], rows)
