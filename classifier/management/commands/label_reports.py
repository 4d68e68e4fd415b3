import csv
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from classifier.management.report_options import add_sheet, read_sheet
from classifier.models import ReportOutcome
from classifier.radiology.incoming import IncomingReport, ReportStatus
from classifier.radiology.labelling import PHRASES, Labeller
from classifier.sheets.escaping import as_text
from classifier.sheets.label_sheets import Choices


class Command(BaseCommand):
    help = (
        "Extracts the findings from a sheet of radiology reports and prints them as CSV. It needs no "
        "database or server."
    )
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_sheet(parser)

    def handle(self, *, sheet: Path, **options: Any) -> None:
        read = read_sheet(sheet, Choices(dict(options["column"])), for_import=False)
        self._tell(read.summary)
        labeller, writer = Labeller(), csv.writer(self.stdout, lineterminator="\n")
        writer.writerow(["id", *PHRASES])
        for row in read.rows:
            unreadable = [ReportOutcome(each.unreadable).label for each in row.reports if each.unreadable]
            if message := row.problem or row.note or (unreadable and f"{unreadable[0]}."):
                self._tell(f"Row {row.number}: {message}")
            if not row.note:
                labels = {} if unreadable else _labels(labeller, row.reports)
                writer.writerow([as_text(row.key), *(labels.get(code, "") for code in PHRASES)])
        if count := sum(bool(row.problem) for row in read.rows):
            raise CommandError(f"Rows that need attention, listed above: {count}. Their cells are empty.")

    def _tell(self, text: str) -> None:
        self.stderr.write(text, style_func=str)


def _labels(labeller: Labeller, versions: Sequence[IncomingReport]) -> dict[str, str]:
    """Return a report's labels. An addendum changes only the findings that it mentions."""
    labels: dict[str, str] = {}
    for version in versions:
        reading = labeller.read(version.text)
        labels |= reading.mentioned if version.status == ReportStatus.ADDENDUM else reading.labels
    return labels
