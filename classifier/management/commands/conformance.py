from typing import Any

from django.core.management import BaseCommand

from classifier.dicomnet.conformance import statement


class Command(BaseCommand):
    help = "Prints the DICOM conformance statement, as Markdown."
    requires_system_checks: list[str] = []

    def handle(self, **_: Any) -> None:
        self.stdout.write(statement())
