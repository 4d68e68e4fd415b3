"""The base class and the options that are shared by the commands that run or train a model."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from classifier.network.bundle import DEFAULT_BUNDLE, BadBundle, Bundle
from classifier.network.engines import NoEngine
from classifier.network.imagenet import WeightsUnavailable, ensure_imagenet
from classifier.network.scoring import Scorer
from classifier.training.examples import BadData


class ModelCommand(BaseCommand):
    """The base class for commands that need no database or server. It prints expected errors in one line."""

    requires_system_checks = ()

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except (BadBundle, BadData, NoEngine, WeightsUnavailable) as error:
            raise CommandError(str(error)) from error


def add_model_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        default=DEFAULT_BUNDLE,
        metavar="DIR",
        help="the folder of a model bundle (default: the built-in model)",
    )


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "gpu"],
        default="cpu",
        help="where to run the model (default: cpu)",
    )


def imagenet() -> Path:
    return ensure_imagenet(settings.IMAGENET_CACHE_DIR, settings.IMAGENET_SOURCE_DIR)


def load_scorer(options: dict[str, Any]) -> Scorer:
    return Scorer.load(Bundle.open(options["model"]), imagenet(), options["device"])
