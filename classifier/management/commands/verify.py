from typing import Any

from django.core.management import CommandError
from tqdm import tqdm

from classifier.management.site_command import SiteCommand
from classifier.services.cases import integrity


class Command(SiteCommand):
    help = "Checks every stored film against its SHA-256, and has lost pictures made again."

    def handle(self, **_: Any) -> None:
        checked = lost = 0
        for finding in tqdm(integrity.verify(), desc="Checking", unit=" films"):
            checked, lost = checked + 1, lost + finding.is_loss
            if finding.problem:
                self.say(f"{finding.original.uuid}: {finding.problem}")
        if lost:
            raise CommandError(
                f"Films lost: {lost:,} of {checked:,}. Send them again, or put their files back from backup."
            )
        self.say(f"Films checked: {checked:,}. None is lost.")
