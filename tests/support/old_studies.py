"""Adds validations in every state, frozen reports and other models' scores to a site of release 0.2.0."""

import json

from tests.support.resending import image
from tests.support.running import Api
from tests.support.servers import until

# What each image shows. The last two have no imported label at first.
LABELS = ("normal", "pneumonia", "covid19", "other_finding", "normal", "pneumonia", "covid19", "normal")
OTHER_FINDING = LABELS.index("other_finding")
COHORT = "site=Study"
SCORES = (12.5, 80, 40, 70, 55, 39.9, 99, 3)
VENDORS = ("Acme", "Acme COVID", "Three Classes")
CRITERION = {"metric": "sensitivity", "above": 0.5, "expected": 0.9}
# Solving for a threshold needs 40 confirmed images, so this script installs the resulting version directly.
SET_UP = """
import json, shutil, tempfile
from pathlib import Path
from classifier.network.bundle import Bundle
from classifier.services.site import accounts
from classifier.services.versions import registry

base, folder = ModelVersion.objects.get(active=True), tempfile.mkdtemp(dir=".")
source = registry.local_bundle(base)
for name in source.file_names:
    shutil.copy(source.folder / name, folder)
calibration = base.manifest["calibration"] | {"target": "covid19", "threshold": 0.3}
asked = {"metric": "sensitivity", "wanted": 0.9, "prevalence": 0.1, "films": 40}
bundle = Bundle.open(Path(folder)).amend(calibration=calibration, operating_point=asked)
registry.install(bundle, ModelVersion.Origin.OPERATING_POINT, None, base)
users = [User.objects.create(username=name, role="reviewer") for name in ("rita", "rob", "judge", "deputy")]
print(json.dumps({user.username: accounts.create_token(user, "test") for user in users}))
"""


class Studies:
    """Eight images, and what a lead, two readers and two adjudicators did with them."""

    def __init__(self, lead):
        self.lead, self.validations, self.reports = lead, {}, {}
        self.tokens = json.loads(lead.site.query(SET_UP))
        self.cases = [self._upload(number) for number in range(len(LABELS))]

    def _upload(self, number):
        """Upload a DICOM file of a woman, or a PNG file, which has no sex and which is sent to no node."""
        if number in (OTHER_FINDING, 7):
            return self.lead.upload(image(60 + number, "PNG"), site="Study", patient_id=f"PNG{number}")
        tags = {"StudyDate": "20210501", "PatientSex": "F", "Manufacturer": '=Rays, "Inc"'}
        return self.lead.upload(image(60 + number, **tags), "study.dcm", site="Study")

    def post(self, path, by=None, **given):
        client = Api(self.lead.site, self.tokens[by]) if by else self.lead
        reply = client.post(path, json=given)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def step(self, validation, step, by=None, **given):
        return self.post(f"{self.validations[validation]}/{step}/", by, **given)

    def read(self, validation, by, number, label=None, **given):
        self.step(validation, "reads", by, case=self.cases[number], label=label or LABELS[number], **given)

    def import_sheet(self, kind, columns, rows, effects=("new", "change"), **options):
        lines = [f"case_id,{columns}", *(f"{self.cases[number]},{cells}" for number, cells in rows.items())]
        preview = self.lead.post(f"{kind}-imports/", files={"file": "\n".join(lines)}, data=options)
        assert preview.ok, preview.text
        applied = self.post(f"{kind}-imports/{preview.json()['id']}/apply/")
        assert {row["effect"] for row in applied["rows"]} <= set(effects), applied

    def _plan(self, name, versions, **plan):
        plan = {"filters": COHORT, "versions": versions, "criteria": [CRITERION], **plan}
        self.validations[name] = f"validations/{self.post('validations/', name=name, **plan)['id']}"

    def _freeze(self, validation, name):
        self.reports[name] = f"reports/{self.step(validation, 'freeze')['id']}"

    def fill(self):
        """Run the validations, once the images have been scored."""
        self.model = self.lead.json(f"cases/{self.cases[0]}/")["prediction"]["model_version"]
        self.import_sheet("label", "label", dict(enumerate(LABELS[:6])))
        self.score_pneumonia("new")
        self._score_covid19({number: SCORES[number] / 100 for number in range(7)})
        rows = {number: ("0.7,0.2,0.1", "0.1,0.6,0.3", "0.2,0.1,0.7")[number % 3] for number in range(8)}
        self.import_sheet("score", "p_normal,p_pneumonia,p_covid19", rows, name="Three Classes")
        self._with_readers()
        self._with_imported_labels()
        self._plan("draft", ["Acme COVID"], target="covid19", reference="pcr")
        self._leave_one_running()
        until(lambda: any(week["abnormal"] is not None for week in self.weeks()), pause=0.3)

    def weeks(self):
        return self.lead.json("monitoring/", by="all")["results"]

    def score_pneumonia(self, effect):
        scale = {"target": "pneumonia", "threshold": 40, "out_of": 100}
        self.import_sheet("score", "score", dict(enumerate(SCORES)), [effect], name="Acme", **scale)

    def _score_covid19(self, scores):
        self.import_sheet("score", "score", scores, name="Acme COVID", target="covid19")

    def _start_reading(self, name, versions, **plan):
        self._plan(name, versions, readers=["rita", "rob"], adjudicators=["judge"], reads_required=2, **plan)
        self.step(name, "start")

    def _with_readers(self):
        self._start_reading("read", [self.model, "Acme", "Three Classes"])
        self.read("read", "rita", 0, "covid19")
        self.step("read", "undo", "rita", case=self.cases[0])
        for number in range(7):
            label = "unreadable" if number == 4 else None
            self.read("read", "rita", number, label, confidence=1 + number % 5, seconds=2.5 + number)
            self.read("read", "rob", number, "normal" if number == 1 else label, note="A note")
        self.read("read", "judge", 1, note="Left lower lobe")
        self.read("read", "rita", 7)
        self.step("read", "exclude", case=self.cases[7], reason="Rotated")
        self._freeze("read", "withdrawn")
        self.post(f"{self.reports['withdrawn']}/withdraw/", reason="Frozen too early")
        self._freeze("read", "read")

    def _with_imported_labels(self):
        """Import a label after one validation's report has been frozen, and after another's start."""
        self._plan("drifted", [self.model], target="covid19", reference="confirmed")
        self._plan("imported", [self.model, "Acme"], reference="import")
        for name in ("drifted", "imported"):
            self.step(name, "start")
        self._freeze("drifted", "drifted")
        self.import_sheet("label", "label", {6: LABELS[6]})
        self._freeze("imported", "imported")

    def _leave_one_running(self):
        """Exclude an unread image, and have the only adjudicator read another and disagree about it."""
        self._start_reading("running", ["Acme COVID"], target="covid19")
        self._score_covid19({7: 0.25})
        self.step("running", "exclude", case=self.cases[0], reason="By mistake")
        for number in range(1, 8):
            self.read("running", "rita", number)
            if number != 2:
                self.read("running", "rob", number)
        self.step("running", "reassign", giver="rob", taker="judge", reason="On leave")
        self.read("running", "judge", 2, "normal")
