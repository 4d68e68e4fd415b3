import socket
import threading
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connection

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.monitoring import processes
from classifier.services.monitoring.watch import Watch
from classifier.services.site import accounts
from cxrweb import server

EVERY_ADDRESS = ("0.0.0.0", "::")


class Command(SiteCommand):
    help = "Runs the web server alone. `serve` runs this for you."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        name = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS += [name, socket.gethostname()]
        listening = server.listen(host, port)
        url = settings.PUBLIC_URL or f"http://{name}:{port}"
        self.say(f"CXRweb is running, with its data in {settings.DATA_DIR}. Ctrl-C stops it.")
        if accounts.needs_first_admin():
            self.say("Open this link to create the first admin. It works once.")
            self.say(f"\n    {url}{accounts.setup_path()}\n\n")
        else:
            self.say(f"Open {url}/")
        self.tidy_up_on_sigterm()
        with processes.running(Process.Part.WEB):
            connection.close()
            pause = 5 * settings.SWEEP_INTERVAL.total_seconds()
            processes.repeat_in_background(Watch().stand_in, pause, threading.Event())
            listening.run()
