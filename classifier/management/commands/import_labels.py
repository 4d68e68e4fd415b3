from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from classifier.management.label_report import label_report
from classifier.management.sheet_options import add_preview_option, add_sheet_options, choices_of
from classifier.management.site_command import SiteCommand
from classifier.services.labels import sheet_import
from classifier.services.labels.planning import TROUBLE
from classifier.sheets.label_sheets import Sheet
from classifier.sheets.tables import BadTable


class Command(SiteCommand):
    help = (
        "Imports labels, findings and PCR results from a CSV or XLSX file. Importing the same file again "
        "changes nothing."
    )
    imports = "Labels"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sheet", type=Path)
        add_preview_option(parser)
        add_sheet_options(parser, with_dates=self.imports == "Labels")

    def read(self, data: bytes, options: dict[str, Any]) -> Sheet:
        return sheet_import.read_labels(data, choices_of(options))

    def describe(self, sheet: Any) -> str:
        return sheet.summary

    def handle(self, *, sheet: Path, preview: bool, **options: Any) -> None:
        try:
            read = self.read(sheet.read_bytes(), options)
        except BadTable as error:
            raise CommandError(str(error)) from error
        self.say(self.describe(read))
        planned = (sheet_import.preview if preview else sheet_import.apply)(None, read)
        self.say(label_report(planned, applied=not preview, of=self.imports))
        if count := sum(row.effect in TROUBLE for row in planned):
            raise CommandError(f"Rows that need attention, listed above: {count}.")
