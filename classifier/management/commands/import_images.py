from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from tqdm import tqdm

from classifier.management.label_report import label_report
from classifier.management.sheet_options import add_sheet_options, choices_of
from classifier.management.site_command import SiteCommand
from classifier.services.cases import batches, folder_import
from classifier.services.labels import label_import, sheet_import
from classifier.sheets.tables import BadTable


class Command(SiteCommand):
    help = "Imports a folder or ZIP file of X-rays as one batch. Running it again creates no duplicate cases."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)
        labels = parser.add_mutually_exclusive_group()
        labels.add_argument(
            "--labels-from-folders",
            action="store_true",
            help="take each label from the image's folder, as in FOLDER/covid19/image.png",
        )
        labels.add_argument("--manifest", type=Path, help="a label sheet with a file name column")
        add_sheet_options(parser)
        parser.add_argument(
            "--user", help="the user to record as the uploader, who will see the results (default: nobody)"
        )
        parser.add_argument(
            "--site", default="", help="a site name that replaces the institution in the files"
        )

    def handle(
        self, *, folder: Path, labels_from_folders: bool, manifest: Path | None, **options: Any
    ) -> None:
        if not folder.exists():
            raise CommandError(f"{folder} does not exist.")
        try:
            sheet = sheet_import.read_labels(manifest.read_bytes(), choices_of(options)) if manifest else None
        except BadTable as error:
            raise CommandError(str(error)) from error
        rows = sheet.rows if sheet else []
        if sheet:
            self.say(sheet.summary)
        user = self.user_named(options["user"])
        batch = batches.open_batch(user, site=options["site"])
        uploads = folder_import.import_folder(batch, folder, rows)
        if labels_from_folders:
            rows = folder_import.folder_labels(tqdm(uploads, "Importing", unit=" files"))
        else:
            sum(1 for _ in tqdm(uploads, "Importing", unit=" files"))
        counts = ", ".join(f"{count} {state}" for state, count in batches.counts(batch).items() if count)
        self.say(
            f"{batch}: {counts or 'no files'}. "
            f"The batch's page shows what happened to each file: {batch.get_absolute_url()}"
        )
        if rows:
            planned = label_import.apply(user, rows, within=batch)
            self.say(label_report(planned, applied=True, noun="Row" if manifest else "File"))
