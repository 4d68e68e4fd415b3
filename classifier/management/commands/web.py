import socket
import threading
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connection

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.services.monitoring import processes
from classifier.services.monitoring.watch import Watch
from classifier.services.site import accounts, sizing
from cxrweb import server
from cxrweb.supervisor import supervise

EVERY_ADDRESS = ("0.0.0.0", "::")


class Command(SiteCommand):
    help = "Runs only the web server. `serve` starts it for you."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--socket", type=int, action="append", dest="inherited", help=SUPPRESS)
        parser.add_argument("--number", type=int, default=1, help=SUPPRESS)

    def handle(self, *, host: str, port: int, inherited: list[int] | None, number: int, **_: Any) -> None:
        name = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS += [name, socket.gethostname()]
        if inherited:
            self.serve(
                [socket.socket(fileno=each) for each in inherited], are_shared=True, watches=number == 1
            )
            return
        listeners = server.bind(host, port)
        self.welcome(settings.PUBLIC_URL or f"http://{name}:{port}")
        if (count := sizing.web_processes()) == 1:
            self.serve(listeners, are_shared=False, watches=True)
            return
        connection.close()
        descriptors = [each.fileno() for each in listeners]
        command = ["web", f"--host={host}", *(f"--socket={each}" for each in descriptors)]
        supervise({f"web {n}": [*command, f"--number={n}"] for n in range(1, count + 1)}, descriptors)

    def welcome(self, url: str) -> None:
        self.say(f"CXRweb is running, with its data in {settings.DATA_DIR}. Ctrl-C stops it.")
        if accounts.needs_first_admin():
            link = url + accounts.setup_path()
            self.say(f"Open this link to create the first admin. It works once.\n\n    {link}\n\n")
        else:
            self.say(f"Open {url}/")

    def serve(self, listeners: list[socket.socket], are_shared: bool, watches: bool) -> None:
        """Serve requests until the process is stopped.

        If `watches` is true, this process also raises alerts while the sweep is down. Only one web process
        does so, so that each alert is emailed once.
        """
        serving = server.serving(listeners, are_shared)
        self.tidy_up_on_sigterm()
        with processes.running(Process.Part.WEB):
            connection.close()
            if watches:
                pause = 5 * settings.SWEEP_INTERVAL.total_seconds()
                processes.repeat_in_background(Watch().stand_in, pause, threading.Event())
            serving.run()
