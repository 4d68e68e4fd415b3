from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from classifier.management.site_command import SiteCommand
from classifier.services.site import installation
from classifier.services.versions import registry
from classifier.services.worker import shadows


class Command(SiteCommand):
    help = "Checks a model and adds it to the Models page."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", type=Path, help="a folder with model.onnx and model.toml, or one that `train` wrote"
        )
        parser.add_argument(
            "--shadow",
            action="store_true",
            help="run the model in shadow mode, in which it scores each new image after the active model",
        )

    def handle(self, *, folder: Path, shadow: bool, **_: Any) -> None:
        installation.install_shipped_model()
        version = registry.install_folder(folder)
        if shadow:
            shadows.switch(None, version, on=True)
        state = "active" if version.active else "running in shadow mode" if version.shadow else "not active"
        self.say(f"{version} is installed, and {state}: {version.get_absolute_url()}")
