import subprocess
import threading
from contextlib import ExitStack

import pytest

from classifier.dicomnet import receiver
from classifier.dicomnet.tables import StoreStatus
from tests.support.servers import program

LIMIT = 1_000_000


class Keeper:
    def __init__(self):
        self.kept, self.refusals = [], []

    def note_refusal(self, caller, reason):
        self.refusals.append(reason)

    def rejection(self, caller):
        if caller.aet == "BREAKS":
            raise RuntimeError
        return None if (caller.aet, caller.address) == ("PACS", "127.0.0.1") else receiver.UNKNOWN_CALLER

    def store(self, caller, data, size):
        self.kept.append((data, size))
        return StoreStatus.SUCCESS, ""


@pytest.fixture
def listen():
    with ExitStack() as servers:

        def start(idle=30, tls=None):
            server = receiver.listen(("127.0.0.1", 0), "CXRWEB", keeper := Keeper(), LIMIT, idle, tls)
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            servers.callback(server.close)
            keeper.port = server.server_address[1]
            return keeper

        yield start


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"]
    path.write_bytes(
        subprocess.check_output([program("openssl"), "req", "-x509", *key, *names], stderr=subprocess.DEVNULL)
    )
    return path
