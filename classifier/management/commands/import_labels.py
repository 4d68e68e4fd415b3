from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from classifier.management.label_report import TROUBLE, label_report
from classifier.management.site_command import SiteCommand
from classifier.services.labels import label_import
from classifier.sheets.label_sheets import read_label_sheet
from classifier.sheets.tables import BadTable


class Command(SiteCommand):
    help = "Imports confirmed labels and PCR results from CSV or XLSX. Importing twice changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sheet", type=Path)
        parser.add_argument("--preview", "--dry-run", action="store_true", help="say what each row would do")

    def handle(self, *, sheet: Path, preview: bool, **_: Any) -> None:
        try:
            rows = read_label_sheet(sheet.read_bytes())
        except BadTable as error:
            raise CommandError(str(error)) from error
        planned = (label_import.preview if preview else label_import.apply)(None, rows)
        self.say(label_report(planned, applied=not preview))
        if count := sum(row.effect in TROUBLE for row in planned):
            raise CommandError(f"Rows that need attention, listed above: {count}.")
