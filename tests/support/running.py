"""A real site in real processes, driven as a user would: by its commands and over HTTP."""

import os
import re
import secrets
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import requests

from tests.support.servers import ROOT, free_port, until

OUTCOMES = ("scored", "held", "refused", "failed")
PASSWORD = "a long test password"
UNGATED = (sys.executable, ROOT / "tests" / "support" / "launcher.py")


class Api(requests.Session):
    def __init__(self, site, token):
        super().__init__()
        self.site, self.token = site, token
        self.headers["Authorization"] = f"Token {token}"
        self.trust_env = False

    def request(self, method, url, **options):
        url = url if "://" in url else f"{self.site.url}/api/v1/{url}"
        return super().request(method, url, **{"timeout": 300, **options})

    def json(self, url, **parameters):
        response = self.get(url, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def upload(self, data, name="film.png", **fields):
        response = self.post("cases/", files={"image": (name, data)}, data=fields)
        assert response.status_code in (200, 202), response.text
        return response.json()["id"]

    def upload_batch(self, films, **fields):
        response = self.post("batches/", files=[("files", film) for film in films.items()], data=fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def count(self, status):
        return self.json("cases/", status=status, page_size=1)["count"]

    def wait(self, seconds=180):
        """Wait until every case has an outcome.

        This counts finished cases, because a retried case could be missed between one count of the queued
        cases and another of the running ones.
        """

        def all_finished():
            finished = sum(self.count(status) for status in OUTCOMES)
            return finished == self.json("cases/", page_size=1)["count"]

        until(lambda: not self.count("queued") and all_finished(), seconds, 0.25)

    def cases(self):
        page, found = {"next": "cases/?page_size=500&order=oldest"}, []
        while page["next"]:
            page = self.json(page["next"])
            found += page["results"]
        return found

    def scored(self):
        """Release the synthetic images that the gate held, wait for their results, and return every case."""
        self.wait()
        for case in self.cases():
            if case["status"] == "held":
                assert self.post(f"cases/{case['id']}/release/").status_code == 202
        self.wait()
        return self.cases()


class Site:
    def __init__(self, folder, imagenet, launcher=(sys.executable, ROOT / "manage.py"), **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.launcher, self.port = folder, launcher, free_port()
        self.data, self.log_file = folder / "data", folder / "log"
        self.url = f"http://127.0.0.1:{self.port}"
        own = ("DATABASE_URL", "DJANGO_SETTINGS_MODULE", "DJANGO_ALLOW_ASYNC_UNSAFE")
        self.environment = {name: value for name, value in os.environ.items() if name not in own}
        self.environment |= {"CXRWEB_DATA_DIR": str(self.data), "CXRWEB_IMAGENET_DIR": str(imagenet.parent)}
        self.environment |= {"CXRWEB_WORKER_PROCESSES": "2", "CXRWEB_WEB_PROCESSES": "1"}
        self.environment |= {"CXRWEB_LOG_LEVEL": "INFO", **variables}
        self.processes = []
        self.log_file.touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log[-6000:])  # noqa: T201 (pytest shows it if the test failed)

    @property
    def log(self):
        return self.log_file.read_text()

    def run(self, *arguments, check=True, **options):
        command = [*self.launcher, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True, **options
        )
        assert not (check and done.returncode), done.stderr
        return done

    def start(self, *arguments, **variables):
        with self.log_file.open("a") as log:
            options = {"env": self.environment | variables, "cwd": self.folder, "stdout": log, "stderr": log}
            self.processes.append(
                psutil.Popen([*self.launcher, *map(str, arguments)], start_new_session=True, **options)
            )
        return self.processes[-1]

    def serve(self, *options):
        self.server = self.start("serve", "--port", self.port, *options)
        until(lambda: self.answers("/healthz") or self.server.poll() is not None)
        assert self.server.poll() is None, self.log
        return self

    def start_worker(self, *options):
        """Start a worker. With S3, it gets its own data folder, to show that it needs no shared disk."""
        apart = "CXRWEB_S3_BUCKET" in self.environment
        variables = {"CXRWEB_DATA_DIR": str(self.folder / secrets.token_hex(3))} if apart else {}
        return self.start("worker", *options, **variables)

    def answers(self, path):
        with suppress(requests.ConnectionError), requests.Session() as session:
            session.trust_env = False
            return session.get(self.url + path, timeout=60).status_code == 200
        return False

    def wait_until_ready(self):
        until(lambda: self.answers("/readyz"))

    @property
    def setup_link(self):
        return until(lambda: re.search(r"http://\S+/setup/\S+", self.log))[0]

    def api(self, name="lead", role="admin"):
        return Api(self, self.run("add_user", name, "--role", role, "--token").stdout.splitlines()[-1])

    def add_person(self, name, role):
        self.run("add_user", name, "--role", role, input=f"{PASSWORD}\n{PASSWORD}\n", start_new_session=True)

    def query(self, code):
        """Run Python code in the site's Django shell, and return what it prints."""
        return self.run(
            "shell", "--no-imports", "-c", f"from classifier.models import *\n{code}"
        ).stdout.strip()

    def family(self):
        alive = [process for process in self.processes if process.poll() is None]
        return [member for process in alive for member in (process, *process.children(recursive=True))]

    def child(self, command):
        return next(child for child in self.server.children() if command in child.cmdline())

    def pool_processes(self):
        found = []
        for member in self.family():
            with suppress(psutil.Error):
                found += [member] if "--billiard-fork" in member.cmdline() else []
        return found

    def kill(self):
        """Kill all of the site's processes at once, as a power cut would."""
        family = self.family()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for member in family:
                with suppress(psutil.Error):
                    member.send_signal(number)
        for process in self.processes:
            process.wait()
