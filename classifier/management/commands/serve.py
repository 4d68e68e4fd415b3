import socket
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.integrations import hl7_receiving
from classifier.services.monitoring import processes
from classifier.services.site import installation
from cxrweb.supervisor import supervise


class Command(SiteCommand):
    help = (
        "Runs a whole site: the web server, a worker, the sweep (background tasks) and any DICOM or HL7 "
        "receiver. It restarts any of them that exits."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument(
            "--no-worker", action="store_true", help="do not start a worker, because workers run elsewhere"
        )

    def handle(self, *, host: str, port: int, no_worker: bool, **_: Any) -> None:
        _check_free(host, port, "--port")
        if settings.DICOM_PORT:
            _check_free(settings.DICOM_HOST, settings.DICOM_PORT, "CXRWEB_DICOM_PORT")
        else:
            processes.forget_ended(Process.Part.RECEIVER)
        if settings.HL7_PORT:
            _check_free(settings.HL7_HOST, settings.HL7_PORT, "CXRWEB_HL7_PORT")
            # Check the HL7 settings here. With a wrong setting, the child would fail and restart endlessly.
            hl7_receiving.listen().server_close()
        else:
            processes.forget_ended(Process.Part.HL7)
        installation.install_shipped_model()
        connection.close()
        children = {"web": ["web", "--host", host, "--port", str(port)], "sweep": ["sweep"]}
        children |= {"dicom": ["dicom"]} if settings.DICOM_PORT else {}
        children |= {"hl7": ["hl7"]} if settings.HL7_PORT else {}
        supervise(children | ({} if no_worker else {"worker": ["worker"]}))


def _check_free(host: str, port: int, option: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise CommandError(
            f"CXRweb cannot listen on {host}:{port}: {error}. Try another {option}."
        ) from error
