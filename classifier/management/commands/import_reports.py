from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from classifier.management.report_options import add_sheet, read_sheet, status_word
from classifier.management.sheet_options import add_date_order_option, add_preview_option
from classifier.management.site_command import SiteCommand
from classifier.services.labels import report_import
from classifier.services.labels.report_import import TROUBLE, RowOutcome
from classifier.sheets.label_sheets import Choices


class Command(SiteCommand):
    help = (
        "Imports radiology reports from a RIS export in CSV or XLSX format. Importing the same file again "
        "changes nothing."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_sheet(parser)
        add_preview_option(parser)
        parser.add_argument(
            "--word",
            type=status_word,
            action="append",
            default=[],
            metavar="WORD=MEANING",
            help="what a report status in the sheet means, such as Complete=final",
        )
        add_date_order_option(parser)

    def handle(self, *, sheet: Path, preview: bool, **options: Any) -> None:
        words = {"status": dict(options["word"])}
        choices = Choices(dict(options["column"]), words, date_order=options["date_order"])
        read = read_sheet(sheet, choices, for_import=True)
        self.say(read.summary)
        results = report_import.preview(read) if preview else report_import.apply(None, read)
        # Identify rows only by their number, because terminal output often ends up in a log.
        lines = [
            f"Row {each.number}: {RowOutcome(each.outcome).label}. {each.message}".strip()
            for each in results
            if each.message or (preview and each.outcome != RowOutcome.REPEAT)
        ]
        counts = ", ".join(f"{count} {outcome}" for outcome, count in report_import.tally(results).items())
        lines.append(f"{'Nothing was written. Preview' if preview else 'Reports imported'}: {counts}.")
        self.say("\n".join(lines))
        if count := sum(each.outcome in TROUBLE for each in results):
            raise CommandError(f"Rows that need attention, listed above: {count}.")
