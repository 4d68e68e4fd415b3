from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from classifier.management.site_command import SiteCommand
from classifier.models import ModelVersion
from classifier.network.bundle import BadBundle, Bundle
from classifier.services.site import installation
from classifier.services.versions import registry


class Command(SiteCommand):
    help = "Adds a model bundle to the Models page, where an admin can compare and activate it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("bundle", type=Path, help="a folder that `train` wrote")

    def handle(self, *, bundle: Path, **_: Any) -> None:
        installation.install_shipped_model()
        try:
            version = registry.install(Bundle.open(bundle), ModelVersion.Origin.INSTALLED)
        except BadBundle as error:
            raise CommandError(str(error)) from error
        state = "active" if version.active else "not active"
        self.say(f"{version} is installed, and {state}: {version.get_absolute_url()}")
