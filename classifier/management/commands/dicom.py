import threading
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from classifier.dicomnet import receiver
from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.integrations import peers
from classifier.services.integrations.receiving import DicomSite
from classifier.services.monitoring import processes
from cxrweb.supervisor import stop_requested


class Command(SiteCommand):
    help = "Runs only the DICOM receiver. `serve` starts it for you if CXRWEB_DICOM_PORT is set."

    def handle(self, **_: Any) -> None:
        if not settings.DICOM_PORT:
            raise CommandError(
                "The DICOM receiver is off until CXRWEB_DICOM_PORT is set. The usual port is 11112."
            )
        if settings.DICOM_TLS_KEY and not settings.DICOM_TLS_CERT:
            raise CommandError("TLS needs a certificate in CXRWEB_DICOM_TLS_CERT, as well as the key.")
        address = settings.DICOM_HOST, settings.DICOM_PORT
        try:
            server = receiver.listen(
                address,
                settings.DICOM_AET,
                DicomSite(),
                settings.LIMITS.film_bytes,
                settings.DICOM_IDLE.total_seconds(),
                peers.tls_context(as_server=True) if settings.DICOM_TLS_CERT else None,
            )
        except (OSError, ValueError, OverflowError) as error:
            raise CommandError(
                f"The receiver cannot start. Check the CXRWEB_DICOM variables. {error}"
            ) from error
        stop = stop_requested()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # Send heartbeats only while the socket accepts images, because pulls from a PACS use them to decide
        # whether the receiver is ready.
        with processes.running(Process.Part.RECEIVER):
            connection.close()
            self.say(f"The DICOM receiver is {settings.DICOM_AET} at {address[0]}:{address[1]}.")
            stop.wait()
        server.close()
