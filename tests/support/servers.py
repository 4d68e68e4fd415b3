"""Throwaway PostgreSQL, Redis and S3 servers on loopback, which tests may stop and start."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=120, pause=0.1):
    """Poll the condition and return its first true value. The time limit only guards against a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} s: {condition}"
        time.sleep(pause)
    return value


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        """Start the server. It always starts empty, because persistence is off."""
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen([program("redis-server"), *options], **QUIET)
        until(lambda: listens(self.port))

    def close(self):
        self.process.kill()
        self.process.wait()


class Postgres:
    def __init__(self, fsync=True):
        self.fsync = fsync
        self.bin = Path(
            program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        ).parent
        self.port = free_port()
        self.folder = tempfile.mkdtemp(prefix="cxrweb-postgres-")
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(
            "initdb", "-D", self.folder, "-U", "cxrweb", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N"
        )
        self.version = Path(self.folder, "PG_VERSION").read_text().strip()
        self.start()

    def _run(self, name, *arguments):
        subprocess.run([self.bin / name, *arguments], user=self.user, cwd=self.folder, check=True, **QUIET)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self.fsync}"
        self._run("pg_ctl", "start", "-w", "-D", self.folder, "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-w", "-D", self.folder, "-m", "immediate")

    def new_database(self, copy_of="/template1"):
        name = f"site_{secrets.token_hex(4)}"
        server = ("-h", "127.0.0.1", "-p", str(self.port), "-U", "cxrweb")
        self._run("createdb", *server, "--template", copy_of.rpartition("/")[2], name)
        return f"postgres://cxrweb@127.0.0.1:{self.port}/{name}"

    def dump(self, url):
        return subprocess.check_output([self.bin / "pg_dump", url])

    def load(self, url, dump):
        options = [
            "--no-psqlrc",
            "--quiet",
            "--single-transaction",
            "--set",
            "ON_ERROR_STOP=1",
            "--file",
            "-",
        ]
        subprocess.run([self.bin / "psql", *options, url], input=dump, check=True, stdout=subprocess.DEVNULL)

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)


class S3:
    """A moto S3 server behind a relay, so that a test can cut the connection without losing the buckets."""

    def __init__(self):
        self.port, self.inner_port = free_port(), free_port()
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.inner_port)]
        self.process = subprocess.Popen(command, **QUIET)
        self.reachable = True
        self.listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()
        until(lambda: listens(self.inner_port))

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = (
                    self.listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self.inner_port)),
                )
                for source, sink in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=(source, sink), daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and self.reachable:
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def new_bucket(self):
        import boto3

        name, endpoint = f"films-{secrets.token_hex(4)}", f"http://127.0.0.1:{self.port}"
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys).create_bucket(Bucket=name)
        return {
            "CXRWEB_S3_BUCKET": name,
            "CXRWEB_S3_ENDPOINT": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            **{key.upper(): value for key, value in keys.items()},
        }

    def close(self):
        self.listener.close()
        self.process.kill()
        self.process.wait()


def ran_in_own_network(request):
    """Rerun the test in a network namespace that has only loopback, and return True once it has passed.

    Inside that namespace, return False so that the test's body runs. Use this for programs that listen on or
    connect to addresses other than loopback.
    """
    if os.environ.get("IN_OWN_NETWORK"):
        subprocess.run([program("ip", "/usr/sbin", "/sbin"), "link", "set", "lo", "up"], check=True)
        return False
    unshare = [program("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    inner = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--skip-nothing", request.node.nodeid]
    outer = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [*unshare, *inner], cwd=ROOT, env=outer | {"IN_OWN_NETWORK": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-9000:] + done.stderr[-2000:]
    return True
