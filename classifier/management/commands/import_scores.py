from argparse import ArgumentParser
from typing import Any

from classifier.management.commands import import_labels
from classifier.management.sheet_options import choices_of
from classifier.services.labels import score_import
from classifier.sheets.score_sheets import ScoreSheet


class Command(import_labels.Command):
    help = "Imports another model's scores from CSV or XLSX, as a version to measure and compare."
    imports = "Scores"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--name", required=True, help="the name of the model version")
        parser.add_argument(
            "--target",
            action="append",
            metavar="CODE",
            help="a finding that the sheet scores; repeat it for several, or omit it for three probabilities",
        )
        parser.add_argument(
            "--threshold",
            action="append",
            type=float,
            help="the lowest positive score, once for each --target and in the same order; default: half way",
        )
        parser.add_argument("--out-of", type=float, default=1, help="the highest score, such as 100")

    def read(self, data: bytes, options: dict[str, Any]) -> ScoreSheet:
        targets, thresholds = (_as_list(options[name]) for name in ("target", "threshold"))
        model = score_import.outside_model(options["name"], targets, thresholds, options["out_of"])
        return ScoreSheet.of(data, choices_of(options), model)


def _as_list(given: Any) -> list[Any]:
    """Accept a single value too, which is what `call_command` passes for a keyword argument."""
    return [] if given is None else given if isinstance(given, list) else [given]
