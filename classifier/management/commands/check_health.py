import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from classifier.services.site import health

CHECKS = {
    "worker": lambda: health.has_worker(socket.gethostname()),
    "sweep": health.is_swept,
    "receiver": health.receiver_listens,
}


class Command(BaseCommand):
    help = "A container's health check: fails unless that part, on this machine, is doing its job."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("part", choices=CHECKS)

    def handle(self, *, part: str, **_: Any) -> None:
        if not CHECKS[part]():
            raise CommandError(f"The {part} is not working.")
