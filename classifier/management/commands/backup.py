from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from tqdm import tqdm

from classifier.management.site_command import SiteCommand
from classifier.services.site.backup import back_up


class Command(SiteCommand):
    help = "Writes a consistent copy of the site, running or not, to one file. It holds patients' films."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        with tqdm(desc="Copying", unit=" files") as progress:
            rows = back_up(file, progress.update)
        self.say(f"Cases backed up to {file}: {rows['classifier.case']}.")
