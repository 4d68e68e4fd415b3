from typing import Any

from django.core.management import CommandError
from tqdm import tqdm

from classifier.management.site_command import SiteCommand
from classifier.services.cases import integrity


class Command(SiteCommand):
    help = (
        "Checks every stored image against its SHA-256 checksum, and asks the workers to recreate missing "
        "or damaged display images."
    )

    def handle(self, **_: Any) -> None:
        checked = lost = 0
        for finding in tqdm(integrity.verify(), desc="Checking", unit=" images"):
            checked, lost = checked + 1, lost + finding.is_loss
            if finding.problem:
                self.say(f"{finding.original.uuid}: {finding.problem}")
        if lost:
            raise CommandError(
                f"Images lost: {lost:,} of {checked:,}. "
                "Send them again, or restore their files from a backup."
            )
        self.say(f"Images checked: {checked:,}. None is lost.")
