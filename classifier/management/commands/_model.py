"""What the model's commands share: their options, and turning expected failures into one line."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from classifier.network.bundle import DEFAULT_BUNDLE, BadBundle, Bundle
from classifier.network.imagenet import WeightsUnavailable, ensure_imagenet
from classifier.network.scoring import NoEngine, Scorer
from classifier.training.examples import BadData


class ModelCommand(BaseCommand):
    """Needs no database and no server."""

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
        help="a bundle (default: the shipped one)",
    )


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="cpu", help="default: cpu")


def imagenet() -> Path:
    return ensure_imagenet(settings.IMAGENET_CACHE_DIR, settings.IMAGENET_SOURCE_DIR)


def load_scorer(options: dict[str, Any]) -> Scorer:
    return Scorer.load(Bundle.open(options["model"]), imagenet(), options["device"])
