from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from tqdm import tqdm

from classifier.management.site_command import SiteCommand
from classifier.services.cases import samples


class Command(SiteCommand):
    help = "Downloads 30 public, labelled X-rays, so that the dashboard has something to show."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--mirror", default="", metavar="URL", help="download the samples from this address instead"
        )
        parser.add_argument("--remove", action="store_true", help="erase the samples instead")

    def handle(self, *, mirror: str, remove: bool, **_: Any) -> None:
        if remove:
            self.say(f"Samples removed: {samples.remove(None)}.")
            return
        catalogue = samples.catalogue(mirror=mirror)
        failed = [
            upload
            for upload in tqdm(samples.load(catalogue), "Downloading", unit=" images")
            if not upload.case
        ]
        if failed:
            raise CommandError(
                f"{len(failed)} of {len(catalogue)} images were not loaded. "
                f"{failed[0].path}: {failed[0].reason} Run this again to fetch the rest."
            )
        self.say("\n".join(dict.fromkeys(sample.credit for sample in catalogue)))
        self.say(f"{len(catalogue)} samples are loaded. Once they are scored, see /dashboard/?samples=true")
