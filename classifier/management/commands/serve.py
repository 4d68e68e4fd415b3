import socket
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.monitoring import processes
from classifier.services.site import installation
from cxrweb.supervisor import supervise


class Command(SiteCommand):
    help = "Runs the web server, a worker, the sweep and any receiver, and restarts any that dies."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--no-worker", action="store_true", help="when workers run elsewhere")

    def handle(self, *, host: str, port: int, no_worker: bool, **_: Any) -> None:
        _check_free(host, port, "--port")
        if settings.DICOM_PORT:
            _check_free(settings.DICOM_HOST, settings.DICOM_PORT, "CXRWEB_DICOM_PORT")
        else:
            processes.forget_ended(Process.Part.RECEIVER)
        installation.install_shipped_model()
        connection.close()
        children = {"web": ["web", "--host", host, "--port", str(port)], "sweep": ["sweep"]}
        children |= {"dicom": ["dicom"]} if settings.DICOM_PORT else {}
        supervise(children | ({} if no_worker else {"worker": ["worker"]}))


def _check_free(host: str, port: int, option: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise CommandError(
            f"CXRweb cannot listen on {host}:{port}: {error}. Try another {option}."
        ) from error
