from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from classifier.services.site import health

CHECKS = {
    "worker": health.worker_is_healthy,
    "sweep": health.sweep_is_healthy,
    "receiver": health.receiver_is_healthy,
    "hl7": health.hl7_is_healthy,
}


class Command(BaseCommand):
    help = "Exits with an error unless the given process is running and working on this machine."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("part", choices=CHECKS)

    def handle(self, *, part: str, **_: Any) -> None:
        if not CHECKS[part]():
            raise CommandError(f"The {part} is not running on this machine, or is not working.")
