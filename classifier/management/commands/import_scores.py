from argparse import ArgumentParser
from typing import Any

from classifier.labels import POSITIVE_CLASSES
from classifier.management.commands import import_labels
from classifier.management.sheet_options import choices_of
from classifier.services.labels import score_import
from classifier.sheets.score_sheets import ScoreSheet


class Command(import_labels.Command):
    help = "Imports another model's scores from CSV or XLSX, as a version to measure and compare."
    imports = "Scores"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--name", required=True, help="of the model version")
        parser.add_argument(
            "--target", choices=POSITIVE_CLASSES, default="", help="of one score; else three probabilities"
        )
        parser.add_argument(
            "--threshold", type=float, help="from which a score is positive; default: half way"
        )
        parser.add_argument("--out-of", type=float, default=1, help="the highest score, such as 100")

    def read(self, data: bytes, options: dict[str, Any]) -> ScoreSheet:
        model = score_import.outside_model(
            *(options[each] for each in ("name", "target", "threshold", "out_of"))
        )
        return ScoreSheet.of(data, choices_of(options), model)
