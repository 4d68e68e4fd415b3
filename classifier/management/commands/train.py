import tempfile
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from classifier.management.commands._model import ModelCommand, imagenet
from classifier.management.sheet_options import add_sheet_options, choices_of
from classifier.model_card.tables import percent, ratio
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.engines import missing_extra
from classifier.training.corpus import Corpus
from classifier.training.from_parent import adapt_bundle
from classifier.training.recipes import DEFAULT_RECIPE, RECIPES, LungRecipe


class Command(ModelCommand):
    help = (
        "Trains a model and writes it as a bundle, with its learning curves. It uses a GPU if Keras finds "
        "one."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--data",
            type=Path,
            required=True,
            help="a manifest file, or a folder laid out as FOLDER/<label>/<image>",
        )
        start = parser.add_mutually_exclusive_group()
        start.add_argument("--recipe", choices=list(RECIPES), default=DEFAULT_RECIPE)
        start.add_argument(
            "--from",
            metavar="default|DIR",
            help="adapt this bundle by training only its classifier head, which takes minutes",
        )
        parser.add_argument(
            "--start", metavar="default|DIR", help="continue fine-tuning from this bundle's VGG16 blocks"
        )
        parser.add_argument(
            "--keep-gate",
            action="store_true",
            help="reuse the existing gate (the network that holds unsuitable images) instead of training one",
        )
        parser.add_argument(
            "--leave-out",
            metavar="SOURCE",
            help="train without the images from this source, and measure the model on them",
        )
        parser.add_argument(
            "--cache",
            type=Path,
            metavar="DIR",
            help="keep intermediate results in this folder, so that another run can resume or reuse them",
        )
        parser.add_argument("--epochs", type=int, help="the number of epochs (default: the recipe's)")
        parser.add_argument(
            "--bfloat16",
            action="store_true",
            help="fine-tune in bfloat16, which is faster on hardware that supports it",
        )
        add_sheet_options(parser)
        parser.add_argument(
            "--out", type=Path, required=True, metavar="DIR", help="a new or empty folder for the bundle"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        name, out, epochs = options["recipe"], options["out"], options["epochs"]
        if epochs is not None and epochs < 1:
            raise CommandError("--epochs must be 1 or more.")
        recipe = replace(RECIPES[name], epochs=epochs) if epochs else RECIPES[name]
        if isinstance(recipe, LungRecipe):
            recipe = replace(recipe, bfloat16=options["bfloat16"])
        parent = options["from"] and _parent(options)
        start = options["start"] and _bundle(options["start"])
        if start and not (isinstance(recipe, LungRecipe) and start.manifest["preprocessing"] == "lungs"):
            raise CommandError("--start needs the recipe 'lungs', and a bundle that was trained with it.")
        if not parent and (missing := missing_extra("train")):
            raise CommandError(missing)
        _claim(out)
        corpus = Corpus.read(options["data"], settings.LIMITS, choices_of(options))
        if options["leave_out"]:
            corpus = corpus.leaving_out(options["leave_out"].lower())
        if parent:
            bundle = adapt_bundle(parent, corpus, imagenet(), out)
        else:
            corpus.check_trainable()

            # Importing these modules loads Keras, which is slow, so do it after the data has been checked.
            from classifier.training.networks import Run
            from classifier.training.pipeline import train

            with tempfile.TemporaryDirectory(dir=out.parent) as passing:
                run = Run(name, recipe, options["cache"] or Path(passing), start, options["keep_gate"])
                bundle = train(corpus, run, imagenet(), out)
        self.stdout.write(f"Wrote {bundle.version} to {out}.")
        for split, figures in bundle.manifest["results"]["splits"].items():
            accuracy, kappa = percent(figures["accuracy"]), ratio(figures["kappa"])
            self.stdout.write(f"{split}: {figures['n']} images, accuracy {accuracy}, kappa {kappa}")


def _bundle(name: str) -> Bundle:
    return Bundle.open(DEFAULT_BUNDLE if name == "default" else Path(name))


def _parent(options: dict[str, Any]) -> Bundle:
    if options["epochs"] or options["bfloat16"] or options["start"]:
        raise CommandError("--from chooses its own settings. Remove --epochs, --bfloat16 and --start.")
    return _bundle(options["from"])


def _claim(out: Path) -> None:
    """Create the output folder, and raise CommandError if it cannot be created or is not empty.

    This check runs before training, which can take hours, and prevents overwriting a model.
    """
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise CommandError(f"{out} is not empty. Name a new folder with --out.")
    except OSError as error:
        raise CommandError(f"The folder {out} cannot be created: {error.strerror}.") from error
