from argparse import ArgumentParser
from typing import Any

from classifier.management.commands import import_labels
from classifier.management.sheet_options import choices_of
from classifier.services.labels import outside_models
from classifier.sheets.score_sheets import ScoreSheet


class Command(import_labels.Command):
    help = (
        "Imports another model's scores from a CSV or XLSX file, as a model version that you can measure "
        "and compare."
    )
    imports = "Scores"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--name", required=True, help="the name of the model version")
        parser.add_argument(
            "--target",
            action="append",
            metavar="CODE",
            help="a finding that the sheet has scores for; repeat it for several findings, or omit it if "
            "the sheet has probabilities for normal, pneumonia and COVID-19",
        )
        parser.add_argument(
            "--threshold",
            action="append",
            type=float,
            help="the lowest score that counts as positive; give one for each --target, in the same order",
        )
        parser.add_argument("--out-of", type=float, default=1, help="the highest possible score, such as 100")
        parser.add_argument(
            "--confirm-scale",
            action="store_true",
            help="import the sheet although its scores or a threshold seem to be on another scale",
        )
        parser.add_argument(
            "--replace", action="store_true", help="replace this model's stored scores where they differ"
        )

    def read(self, data: bytes, options: dict[str, Any]) -> ScoreSheet:
        targets, thresholds = options["target"] or [], options["threshold"] or []
        others = {name: options[name] for name in ("out_of", "confirm_scale", "replace")}
        model = outside_models.describe(options["name"], targets, thresholds, **others)
        return ScoreSheet.of(data, choices_of(options), model)

    def describe(self, sheet: ScoreSheet) -> str:
        lines = [sheet.summary]
        for summary in sheet.summaries:
            lines += [f"{summary.name}: {summary.in_words}", *(f"  {each}" for each in summary.examples)]
        return "\n".join(lines)
