"""Real DICOM nodes on loopback, and the files that they send."""

import io
import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager

import pydicom
import requests
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.transport import ThreadedAssociationServer

from classifier.dicomnet.client import QUERY_CLASSES
from classifier.dicomnet.tables import RESULT_CLASSES
from tests.support import phantom
from tests.support.servers import QUIET, free_port, listens, program, until

STOW = 'multipart/related; type="application/dicom"; boundary=xyz'
CHEST = phantom.chest(size=(160, 144))
KINDS = {
    "chest": {},
    "lateral": {"ViewPosition": "LL"},
    "hand": {"BodyPartExamined": "HAND"},
    "ct": {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"},
    "report": {"SOPClassUID": uid.BasicTextSRStorage, "Modality": "SR", "PixelData": None},
}


def instance(study, kind="chest", **tags):
    number = study * len(KINDS) + list(KINDS).index(kind)
    identity = {
        "PatientID": f"MRN{study:04}",
        "PatientName": f"PLANTED{study}^GIVEN",
        "AccessionNumber": f"ACC{study:04}",
        "StudyDate": f"202105{1 + study % 28:02}",
        "StudyInstanceUID": f"2.25.1{study}",
        "SeriesInstanceUID": f"2.25.2{number}",
        "SOPInstanceUID": f"2.25.3{number}",
    }
    return phantom.dicom(phantom.marked(CHEST, number), **identity | KINDS[kind] | tags)


def multipart(*objects):
    parts = (b"--xyz\r\nContent-Type: application/dicom\r\n\r\n%s\r\n" % each for each in objects)
    return b"".join(parts) + b"--xyz--\r\n"


def c_store(port, *objects, aet="PACS", called="CXRWEB", tls=None):
    """Send the objects by C-STORE and return their statuses, or None if the association is rejected."""
    datasets, entity = [pydicom.dcmread(io.BytesIO(each)) for each in objects], AE(aet)
    for kind, syntax in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}:
        entity.add_requested_context(kind, syntax)
    association = entity.associate("127.0.0.1", port, ae_title=called, tls_args=tls and (tls, "localhost"))
    if not association.is_established:
        return None
    # Without this, each object waits 40 ms for a delayed acknowledgement.
    association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    statuses = [association.send_c_store(each).get("Status") for each in datasets]
    association.release()
    return statuses


class NodeServer(ThreadedAssociationServer):
    """Serves an application entity on loopback, without the delays of pynetdicom's own `start_server`."""

    @classmethod
    def start(cls, entity, port, handlers):
        server = entity.make_server(("127.0.0.1", port), evt_handlers=handlers, server_class=cls)
        # Accepted sockets inherit this option. Without it, a reply waits 40 ms for a delayed acknowledgement.
        server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        entity._servers.append(server)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return server

    def service_actions(self):
        """Skip the full garbage collection that pynetdicom would run after every 60 polls."""


class Archive:
    """A DICOM node in this process that keeps what it is sent.

    It answers with `status`, or with the entry of `refusals` for an object's SOP class. A C-FIND lists
    `studies`, which are DICOM files. A C-MOVE is only noted in `moved`, for the test to act on.
    """

    def __init__(self, classes=RESULT_CLASSES):
        self.port, self.status, self.received, self.server = free_port(), 0, [], None
        self.classes, self.refusals, self.studies, self.moved = classes, {}, [], []

    def start(self):
        entity = AE("PACS")
        for kind in (*self.classes, *QUERY_CLASSES, "1.2.840.10008.1.1"):
            entity.add_supported_context(kind)
        handlers = [(evt.EVT_C_STORE, self._keep), (evt.EVT_C_FIND, self._find), (evt.EVT_C_MOVE, self._move)]
        self.server = NodeServer.start(entity, self.port, handlers)
        return self

    def _keep(self, event):
        if status := self.refusals.get(event.dataset.SOPClassUID):
            return status
        self.received.append(event.dataset)
        return self.status

    def _find(self, event):
        asked = [each for each in event.identifier if each.keyword != "QueryRetrieveLevel"]
        for study in (pydicom.dcmread(io.BytesIO(each)) for each in self.studies):
            if all(not each.value or each.value == study.get(each.keyword) for each in asked):
                match = pydicom.Dataset()
                match.update({each.keyword: study.get(each.keyword) for each in asked})
                yield 0xFF00, match

    def _move(self, event):
        self.moved.append(event.identifier.StudyInstanceUID)
        yield "127.0.0.1", self.port
        yield 0

    def close(self):
        if self.server:
            self.server.shutdown()
            self.server = None


def faults_in(path):
    """Return the errors that dciodvfy finds in a file, and those that dsrdump finds if it is a report."""
    checked = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    faults = [line for line in checked.stderr.splitlines() if line.startswith("Error")]
    if pydicom.dcmread(path, stop_before_pixels=True).Modality == "SR":
        dumped = subprocess.run([program("dsrdump"), path], capture_output=True, text=True, errors="replace")
        faults += [line for line in dumped.stderr.splitlines() if line.startswith(("E:", "F:"))]
        faults += [] if "Certainty of Finding" in dumped.stdout else ["dsrdump finds no result"]
    return faults


class Orthanc(requests.Session):
    def __init__(self, folder, site, token):
        super().__init__()
        assert os.environ["IN_OWN_NETWORK"]
        self.trust_env, self.port, self.http_port = False, free_port(), free_port()
        folder.mkdir()
        stow = {"Url": f"{site.url}/dicomweb/", "HttpHeaders": {"Authorization": f"Bearer {token}"}}
        settings = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "SyncStorageArea": False,
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
            "DicomModalities": {
                "cxrweb": ["CXRWEB", "127.0.0.1", int(site.environment["CXRWEB_DICOM_PORT"])]
            },
            "DicomWeb": {"Servers": {"cxrweb": stow}},
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))
        # Without TCP_NODELAY, DCMTK waits 40 ms per object.
        environment = os.environ | {"TCP_NODELAY": "1"}
        self.process = subprocess.Popen(
            [program("Orthanc", "/usr/sbin"), folder / "orthanc.json"], env=environment, **QUIET
        )
        until(lambda: listens(self.http_port))

    def request(self, method, url, **options):
        reply = super().request(method, f"http://127.0.0.1:{self.http_port}/{url}", **options)
        assert reply.ok, reply.text
        return reply

    def add(self, data):
        return self.post("instances", data=data).json()["ParentStudy"]

    def close(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def storescp(folder, port):
    """Run DCMTK's storescp, which names files by UID. It listens on every address, so isolate the network."""
    assert os.environ["IN_OWN_NETWORK"]
    folder.mkdir(exist_ok=True)
    command = [program("storescp", "/usr/bin"), "--output-directory", folder, str(port)]
    process = subprocess.Popen(command, env=os.environ | {"TCP_NODELAY": "1"}, **QUIET)
    try:
        until(lambda: listens(port))
        yield
    finally:
        process.kill()
        process.wait()
