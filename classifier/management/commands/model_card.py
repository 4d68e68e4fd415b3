from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from classifier.management.commands._model import ModelCommand, add_model_option, imagenet
from classifier.model_card.sections import as_markdown
from classifier.network.bundle import Bundle
from classifier.network.scoring import Scorer
from classifier.training.corpus import Corpus


class Command(ModelCommand):
    help = "Print a bundle's model card as Markdown."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_model_option(parser)
        parser.add_argument(
            "--paper",
            nargs="+",
            type=Path,
            metavar="DIR",
            help="first record these `paper` bundles' results in the model's manifest",
        )
        parser.add_argument(
            "--data", type=Path, help="with --paper: a manifest with healthy adults in 'test'"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if bool(options["paper"]) != bool(options["data"]):
            raise CommandError("--paper and --data go together.")
        bundle = Bundle.open(options["model"])
        if options["paper"]:
            from classifier.training.measuring import paper_row  # Loads an inference runtime.

            papers = [Bundle.open(folder) for folder in options["paper"]]
            corpus = Corpus.read(options["data"], settings.LIMITS)
            rows = {
                each.manifest["recipe"]: paper_row(Scorer.load(each, imagenet()), corpus) for each in papers
            }
            bundle = bundle.amend(results=bundle.manifest.get("results", {}) | {"paper": rows})
        self.stdout.write(as_markdown(bundle.manifest), ending="")
