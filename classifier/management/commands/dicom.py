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
    help = "Runs the DICOM receiver alone. With CXRWEB_DICOM_PORT set, `serve` runs this for you."

    def handle(self, **_: Any) -> None:
        if not settings.DICOM_PORT:
            raise CommandError("The receiver is off until CXRWEB_DICOM_PORT is set, to 11112 for example.")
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
        # Pulls rely on the heartbeat, so it runs only while the socket accepts images.
        with processes.running(Process.Part.RECEIVER):
            connection.close()
            self.say(f"The DICOM receiver is {settings.DICOM_AET} at {address[0]}:{address[1]}.")
            stop.wait()
        server.close()
