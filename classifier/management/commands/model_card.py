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
    help = "Prints a model bundle's model card as Markdown."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_model_option(parser)
        parser.add_argument(
            "--paper",
            nargs="+",
            type=Path,
            metavar="DIR",
            help="first measure these bundles, trained with the `paper` recipes, and record "
            "their results in the model's manifest",
        )
        parser.add_argument(
            "--data", type=Path, help="for --paper: a manifest whose 'test' split includes healthy adults"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if bool(options["paper"]) != bool(options["data"]):
            raise CommandError("Use --paper and --data together, or use neither.")
        bundle = Bundle.open(options["model"])
        if options["paper"]:
            # This import is here because it loads an inference runtime.
            from classifier.training.measuring import paper_row

            papers = [Bundle.open(folder) for folder in options["paper"]]
            corpus = Corpus.read(options["data"], settings.LIMITS)
            rows = {
                each.manifest["recipe"]: paper_row(Scorer.load(each, imagenet()), corpus) for each in papers
            }
            bundle = bundle.amend(results=bundle.manifest.get("results", {}) | {"paper": rows})
        self.stdout.write(as_markdown(bundle.manifest), ending="")
