import threading
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.integrations import hl7_receiving
from classifier.services.monitoring import processes
from cxrweb.supervisor import stop_requested


class Command(SiteCommand):
    help = (
        "Runs only the HL7 receiver for radiology reports. `serve` starts it for you if CXRWEB_HL7_PORT is "
        "set."
    )

    def handle(self, **_: Any) -> None:
        if not settings.HL7_PORT:
            raise CommandError(
                "The HL7 receiver is off until CXRWEB_HL7_PORT is set. The usual port is 2575."
            )
        server = hl7_receiving.listen()
        stop = stop_requested()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with processes.running(Process.Part.HL7):
            connection.close()
            self.say(f"The HL7 receiver is listening at {settings.HL7_HOST}:{settings.HL7_PORT}.")
            stop.wait()
        server.close()
