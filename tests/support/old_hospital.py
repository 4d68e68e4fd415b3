"""Fills a running site of release 0.2.0 through its API and its DICOM receiver, as a hospital would have.

That release sends the result of every DICOM image to every node that takes results, under the header of the
case's first file.
"""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from classifier.dicomnet.tables import RESULT_CLASSES
from tests.support.old_studies import Studies
from tests.support.pacs import Archive, c_store
from tests.support.resending import image
from tests.support.servers import free_port, listens, until

OUT_OF_RESOURCES = 0xA700
NAMES = (
    *("delivered", "corrected id", "corrected accession", "wrong first", "right first", "PNG first"),
    *("typed over", "private correction", "shared", "anonymous", "removed", "removed and corrected"),
    *("merged id", "merged other id", "merged birth", "merged other birth", "split", "split off"),
    *("erased", "imported", "validated", "also validated"),
    *("north waiting", "south waiting", "sent twice", "uploaded first", "browser", "pulled", "unscored"),
    *("waiting id", "waiting accession", "waiting resolved", "open conflict"),
    *("later id", "later birth", "later split", "later split off", "later view", "after the restore"),
)
SPLIT = {"PatientID": "SPLIT", "PatientBirthDate": "19600101"}
TAGS = {
    "corrected id": {"IssuerOfPatientID": "NORTH"},
    "merged birth": {"PatientID": "TWICE", "PatientBirthDate": "19700102"},
    "merged other birth": {"PatientID": "TWICE", "PatientBirthDate": "19700201"},
    "split": SPLIT | {"InstitutionName": "East"},
    "split off": SPLIT | {"InstitutionName": "West"},
}


def patient_of(name):
    return f"MRN{NAMES.index(name):04}"


def study_of(name):
    return f"2.25.1{NAMES.index(name)}"


def xray(name, form="first", **tags):
    """Return the named image, which has a patient and a study of its own unless the tags say otherwise."""
    own = {"PatientID": patient_of(name), "StudyDate": "20210501"}
    return image(NAMES.index(name), form, **own | TAGS.get(name, {}) | tags)


def rival(name):
    """Return the same pixels under another patient, in another study."""
    return xray(name, "new UIDs", PatientID=f"OTHER{NAMES.index(name)}", AccessionNumber=f"OTHER {name[:9]}")


def rival_record(name):
    return f"OTHER{NAMES.index(name)}", f"2.25.4{NAMES.index(name)}"


class Node(Archive):
    """An archive that sends images under its own AE title, and that answers a C-MOVE with its studies."""

    def __init__(self, aet):
        super().__init__()
        self.aet, self.site = aet, None

    def send(self, *images):
        port = int(self.site.environment["CXRWEB_DICOM_PORT"])
        until(lambda: listens(port))
        assert c_store(port, *images, aet=self.aet) == [0] * len(images)

    def _move(self, event):
        self.send(*self.studies)
        yield from super()._move(event)


class _Events(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.is_up:
            self.server.events.add(self.headers["webhook-id"])
        self.send_response(204 if self.server.is_up else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


class Hospital:
    """Two DICOM nodes and a webhook's receiver, all on loopback, and the people who use the site."""

    def __init__(self):
        self.north, self.south = self.nodes = Node("NORTH").start(), Node("SOUTH").start()
        self.hook = ThreadingHTTPServer(("127.0.0.1", free_port()), _Events)
        self.hook.is_up, self.hook.events = False, set()
        threading.Thread(target=self.hook.serve_forever, daemon=True).start()
        self.cases = {}

    def close(self):
        for node in self.nodes:
            node.close()
        self.hook.shutdown()
        self.hook.server_close()

    def turn_to(self, site):
        """Point the clients at another site, and reset the DICOM nodes and the webhook receiver."""
        for client in (*self.nodes, self.lead, self.ada, self.cleo, self.dana):
            client.site = site
        for node in self.nodes:
            node.received, node.refusals = [], {}
            if not node.server:
                node.start()
        self.hook.is_up, self.hook.events = True, set()

    def post(self, path, by=None, **given):
        reply = (by or self.lead).post(path, json=given)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def correct(self, name, by=None, **facts):
        (by or self.lead).patch(f"cases/{self.cases[name]}/", json=facts).raise_for_status()

    def send(self, node, name, data=None):
        """Send an image live, and remember the case that it makes."""
        node.send(data or xray(name))
        self.cases[name] = self.lead.json("cases/", page_size=1)["results"][0]["id"]

    def upload(self, by, name, data=None, **typed):
        self.cases[name] = by.upload(data or xray(name), name, **typed)

    def tallies(self):
        return [peer["deliveries"] for peer in self.lead.json("peers/")["results"]]

    def fill(self, site):
        self.lead, self.ada = site.api(), site.api("ada", "reviewer")
        self.cleo, self.dana = site.api("cleo", "clinician"), site.api("dana", "clinician")
        for node in self.nodes:
            node.site = site
            address = {"aet": node.aet, "host": "127.0.0.1", "port": node.port}
            self.post("peers/", name=node.aet, sends="all", **address)
        self.studies = Studies(self.lead)
        self._while_the_nodes_are_up()
        self._decide_who_is_whose()
        self._remove_originals(site)
        self.studies.fill()
        self._read_and_report()
        self._while_the_nodes_are_down(site)

    def _while_the_nodes_are_up(self):
        self.upload(self.cleo, "PNG first", xray("PNG first", "PNG"))
        self.upload(self.cleo, "anonymous", xray("anonymous", "PNG"))
        self.upload(self.cleo, "typed over", patient_id="TYPED")
        for name in ("private correction", "shared"):
            self.upload(self.cleo, name)
            self.dana.upload(xray(name))
        for name in ("wrong first", "erased"):
            self.upload(self.cleo, name)
        for name in ("imported", "validated", "also validated"):
            self.upload(self.lead, name, xray(name, "PNG"), site="Trial", patient_id=patient_of(name))
        for name in (
            *("delivered", "corrected id", "corrected accession", "right first"),
            *("removed", "removed and corrected", "split", "split off"),
            *("merged id", "merged other id", "merged birth", "merged other birth"),
        ):
            self.send(self.north, name)
        self.lead.wait()
        self.south.send(xray("PNG first"))
        self.dana.upload(xray("anonymous"))
        self.upload(self.dana, "right second", rival("wrong first"))
        self.send(self.south, "wrong second", rival("right first"))
        self.lead.wait()
        until(lambda: not any(tally["waiting"] for tally in self.tallies()), pause=0.3)

    def _decide_who_is_whose(self):
        cases = self.cases
        self.correct("corrected id", patient_id="CORRECTED")
        self.correct("removed and corrected", patient_id="ALSO CORRECTED")
        self.correct("corrected accession", accession="CORRECTED")
        self.correct("private correction", self.dana, patient_id="PRIVATE")
        self.correct("shared", self.cleo, accession="ONLY CLEO'S")
        self.post(f"cases/{cases.pop('right second')}/resolve/", patient="this")
        self.post(f"cases/{cases.pop('wrong second')}/resolve/", patient="other")
        for fact in ("id", "birth"):
            self.post(f"cases/{cases[f'merged {fact}']}/merge/", case=cases[f"merged other {fact}"])
        self.post(f"cases/{cases['split']}/split/", cases=[cases["split off"]])
        self.erased = cases.pop("erased")
        self.lead.delete(f"cases/{self.erased}/").raise_for_status()

    def _remove_originals(self, site):
        old = [self.cases[name] for name in ("removed", "removed and corrected")]
        site.query(f"Case.objects.filter(uuid__in={old}).update(created_at='2021-05-01T12:00Z')")
        self.lead.patch("site/settings/", json={"keep_originals_days": 30}).raise_for_status()
        until(lambda: not any(self.lead.get(f"cases/{each}/original/").ok for each in old), pause=0.3)

    def _read_and_report(self):
        for name, label in (("delivered", "normal"), ("corrected id", "covid19"), ("split off", "pneumonia")):
            self.post(f"cases/{self.cases[name]}/reads/", self.ada, label=label, note=name)
        sheet = f"case_id,label,pcr\n{self.cases['imported']},covid,positive\n"
        preview = self.lead.post("label-imports/", files={"file": sheet}).json()
        self.post(f"label-imports/{preview['id']}/apply/")
        version = self.lead.json(f"cases/{self.cases['imported']}/")["prediction"]["model_version"]
        plan = {"filters": "site=Trial", "versions": [version], "readers": ["ada"], "reads_required": 1}
        self.validation = f"validations/{self.post('validations/', name='Trial', **plan)['id']}"
        self.post(f"{self.validation}/start/")
        for name, label in (
            ("imported", "covid19"),
            ("validated", "normal"),
            ("also validated", "pneumonia"),
        ):
            self.post(f"{self.validation}/reads/", self.ada, case=self.cases[name], label=label)
        self.post(f"{self.validation}/finish/", self.ada)
        self.post(f"{self.validation}/freeze/")
        self.post("reports/", title="Before")

    def _while_the_nodes_are_down(self, site):
        """Leave results undelivered: one DICOM node is unreachable, and the other refuses to store them."""
        self.north.close()
        self.south.refusals = dict.fromkeys(RESULT_CLASSES, OUT_OF_RESOURCES)
        self.post("webhooks/", url=f"http://127.0.0.1:{self.hook.server_port}/")
        self.upload(self.cleo, "browser")
        self.upload(
            self.cleo,
            "uploaded first",
            xray("uploaded first", "anonymised", PatientID="", StudyInstanceUID="2.25.99"),
        )
        for name in ("north waiting", "sent twice", "waiting id", "waiting accession", "waiting resolved"):
            self.send(self.north, name)
        for name in ("south waiting", "open conflict"):
            self.send(self.south, name)
        self._pull()
        self.lead.wait()
        self.north.send(xray("sent twice", "router's tag"), xray("uploaded first"))
        self.send(self.north, "right second", rival("waiting resolved"))
        self.send(self.north, "open rival", rival("open conflict"))
        self.lead.wait()
        self.post(f"cases/{self.cases.pop('right second')}/resolve/", patient="this")
        self.correct("waiting id", patient_id="CORRECTED LATE")
        self.correct("waiting accession", accession="CORRECTED LATE")
        self.waiting_pull = f"pulls/{self.post('pulls/', peer='NORTH', accessions=['UNKNOWN'])['id']}/"
        (site.folder / "scoring paused").touch()
        self.north.send(xray("unscored"))

    def _pull(self):
        self.south.studies = [xray("pulled")]
        asked = {"peer": "SOUTH", "accessions": [f"ACC{NAMES.index('pulled')}"]}
        pull = f"pulls/{self.post('pulls/', **asked)['id']}/"
        until(lambda: self.lead.json(pull)["status"] == "done", pause=0.3)
        batch = self.post(f"{pull}fetch/")["batch"]
        until(lambda: self.lead.json(pull)["status"] == "done", pause=0.3)
        (case,) = self.lead.json("cases/", batch=batch)["results"]
        self.cases["pulled"] = case["id"]
