"""An in-process site with a real DICOM receiver, three DICOM nodes, users and a stub model."""

import threading
from datetime import timedelta
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
from django.conf import settings
from django.test import Client
from django.utils import timezone
from pynetdicom import build_context

from classifier.dicomnet import receiver
from classifier.models import Case, Copy, Peer, Role, User
from classifier.network.results import Score
from classifier.services.cases import retention
from classifier.services.integrations import receiving
from classifier.services.site import accounts, backup, installation, restore
from classifier.services.worker import derived_files, scoring
from classifier.services.worker.process import WorkerOptions
from tests.support import committed, nodes, pacs, records

USERS = {
    **dict.fromkeys(["ann", "bob"], Role.CLINICIAN),
    **dict.fromkeys(["reviewer", "lead", "rita", "rob", "judge"], Role.REVIEWER),
    "admin": Role.ADMIN,
}
# Each sender, and the node that is meant to get its results.
RECIPIENT = {"PACS": "PACS", "WARD": "WARD", "SCANNER": "WARD"}
SUCCESS = (200, 201, 202, 204)
SCORE = Score(
    probabilities=(0.1, 0.8, 0.1),
    label="pneumonia",
    uncertain=False,
    doubt="",
    heat_map=np.array([[0, 0.9]]),
    heat_box=(0, 0, 1, 1),
    outline=[],
    network_input=np.zeros((1, 1)),
    features=np.zeros(512),
    strangeness=None,
)


class Node(pacs.Archive):
    """An archive that answers a C-MOVE by sending its studies to the receiver."""

    def _move(self, event):
        wanted = [e.dataset for e in self.holds if e.study.uid == event.identifier.StudyInstanceUID]
        context = build_context(wanted[0].SOPClassUID, wanted[0].file_meta.TransferSyntaxUID)
        yield "127.0.0.1", settings.DICOM_PORT, {"contexts": [context]}
        yield len(wanted)
        yield from ((0xFF00, each) for each in wanted)

    def hold(self, arrivals):
        self.holds, self.studies = arrivals, [arrivals[0].data]


class Hospital:
    """The actions that users and DICOM nodes can take on the site. Tests check their effects."""

    def __init__(self, folder, template, test_settings, stack):
        self.folder, self._settings, self._stack = folder, test_settings, stack
        self._move_to_an_empty_site(template)
        installation.migrate()
        self.version = records.version().pk
        users = {name: User.objects.create(username=name, role=role) for name, role in USERS.items()}
        User.objects.filter(username="lead").update(reads_blind=False)
        self._tokens = {name: accounts.create_token(user, "test") for name, user in users.items()}
        self._sign_in()
        retention.set_period(users["admin"], 1)

        server = receiver.listen(("127.0.0.1", 0), settings.DICOM_AET, receiving.DicomSite(), 10**6, 30)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(server.close)
        test_settings.DICOM_PORT, test_settings.PULL_PAUSE = server.server_address[1], timedelta()
        self.nodes = {name: Node().start() for name in RECIPIENT}
        for name, node in self.nodes.items():
            stack.callback(node.close)
            routing = ["--send-results"] if RECIPIENT[name] == name else ["--results-to", RECIPIENT[name]]
            nodes.add(node, *routing, name=name)

    def _move_to_an_empty_site(self, template=None):
        self._stack.enter_context(committed.new_database(self.folder, template))
        self.store = self.folder / f"files-{uuid4()}"
        store = {**settings.STORAGES["default"], "OPTIONS": {"location": self.store}}
        self._settings.STORAGES = {**settings.STORAGES, "default": store}

    def _sign_in(self):
        self._browsers = {name: Client() for name in USERS}
        for name, browser in self._browsers.items():
            browser.force_login(User.objects.get(username=name), "django.contrib.auth.backends.ModelBackend")

    def stored_files(self):
        return {path for path in self.store.rglob("*") if path.is_file()}

    def reply(self, user, method, path, data=None, statuses=SUCCESS):
        as_json = {} if method == "get" else {"content_type": "application/json"}
        reply = getattr(self._browsers[user], method)(f"/api/v1/{path}", data or {}, **as_json)
        assert reply.status_code in statuses, reply.text
        return reply

    def ask(self, user, method, path, data=None):
        """Call the API, and return True if the request succeeded or False if it was refused with 409."""
        return self.reply(user, method, path, data, (*SUCCESS, 409)).status_code != 409

    def page(self, user, path):
        return self._browsers[user].get(path).text

    def send(self, arrival, by_socket=True):
        """Send a file by the arrival's route, and return whether the site accepted it."""
        if arrival.route == "live":
            if by_socket:
                assert pacs.c_store(settings.DICOM_PORT, arrival.data, aet=arrival.sender) == [0]
            else:
                nodes.arrive(arrival.data, arrival.sender)
            return True
        file, typed = records.file_of(arrival.data, arrival.file_name), {"patient_id": arrival.typed}
        if arrival.route == "API":
            token = {"Authorization": f"Bearer {self._tokens[arrival.sender]}"}
            reply = Client(headers=token).post("/api/v1/cases/", {"image": file, **typed})
            assert reply.status_code in (200, 202, 409), reply.text
            return reply.status_code != 409
        reply = self._browsers[arrival.sender].post("/api/v1/batches/", {"files": [file], **typed})
        assert reply.status_code == 202, reply.text
        return not reply.json()["counts"]["refused"]

    def look_up(self, arrivals):
        """Ask the PACS for the study that these files make up, and return the pull's id."""
        self.nodes["PACS"].hold(arrivals)
        asked = {"peer": "PACS", "accessions": [arrivals[0].study.accession]}
        return self._browsers["admin"].post("/api/v1/pulls/", asked, "application/json").json()["id"]

    def listed_for_erasure(self, case):
        listed = self._browsers["admin"].get(f"/api/v1/cases/{case.uuid}/patient/").json()
        return {each["id"]: each["same_patient"] for each in listed}

    def set_paused(self, name, is_paused):
        peer = Peer.objects.get(name=name)
        assert self.ask("admin", "post", f"peers/{peer.pk}/{'pause' if is_paused else 'resume'}/")

    def work(self):
        """Run all queued worker jobs, using a stub network that gives the same result for every image."""
        scorer = SimpleNamespace(batch_size=2, engine="int8", score=lambda films: [SCORE] * len(films))
        model = SimpleNamespace(version_id=self.version, scorer=scorer)
        worker = SimpleNamespace(
            id=uuid4(), active_model=lambda: model, options=WorkerOptions("test", threads=2), stopping=False
        )
        while derived_files.make_next(worker.id) or scoring.score_next(worker):
            pass

    def sweep(self):
        """Remove expired originals. The first of the two passes queues the display images that must stay."""
        self.work()
        for _ in range(2):
            retention.remove_old_originals()
            self.work()

    def outlive_retention_period(self):
        for kind in (Case, Copy):
            kind.objects.update(created_at=timezone.now() - timedelta(days=2))
        self.sweep()

    def back_up(self):
        path = self.folder / f"{uuid4()}.zip"
        assert not backup.back_up(path, lambda: None).lost
        return path

    def restore(self, path):
        self._move_to_an_empty_site()
        restore.restore(path, lambda: None)
        self._sign_in()
