import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from classifier.services.site import health


class Command(BaseCommand):
    help = (
        "A container's health check: fails unless a worker on this machine, or the sweep, is doing its job."
    )
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("part", choices=["worker", "sweep"])

    def handle(self, *, part: str, **_: Any) -> None:
        if not (health.has_worker(socket.gethostname()) if part == "worker" else health.is_swept()):
            raise CommandError(f"The {part} is not working.")
