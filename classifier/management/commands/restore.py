from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from tqdm import tqdm

from classifier.management.site_command import SiteCommand
from classifier.services.site.restore import restore


class Command(SiteCommand):
    help = (
        "Restores a backup into an empty site that is not running. The site can use SQLite or PostgreSQL, "
        "and a disk or an S3 bucket, regardless of what the original site used."
    )
    # The restore itself migrates the database, starting with the schema that the backup was made with.
    migrates_first = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        self.tidy_up_on_sigterm()
        self.say("Restoring the files, and then the database. Even a small backup can take a minute.")
        with tqdm(desc="Restoring", unit=" files") as progress:
            rows = restore(file, progress.update)
        self.say(f"Cases restored: {rows['classifier.case']}.")
        if rows.get("classifier.peer") or rows.get("classifier.webhook"):
            self.say(
                "DICOM nodes, webhooks and pulls are paused, so this site does not call them. "
                "If it replaces the original site, resume them under Connections."
            )
