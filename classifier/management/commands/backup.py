from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from tqdm import tqdm

from classifier.management.site_command import SiteCommand
from classifier.services.site.backup import back_up


class Command(SiteCommand):
    help = (
        "Writes a consistent backup of the site to one file, even while the site is running. The file "
        "contains patients' X-rays and is not encrypted."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        self.tidy_up_on_sigterm()
        with tqdm(desc="Copying", unit=" files") as progress:
            written = back_up(file, progress.update)
        self.say(f"Cases backed up to {file}: {written.rows['classifier.case']}.")
        if written.erasures:
            self.say(
                "Cases were being erased throughout the backup, so the file may still contain the last few. "
                "Restoring the backup erases them again."
            )
        for key in written.lost:
            self.stderr.write(key)
        if written.lost:
            raise CommandError(
                "The files listed above were missing or damaged. The backup holds everything else."
            )
