"""Users and DICOM nodes act in a seeded random order, and no result may reach the wrong record.

`History` takes the steps and records what was done. The checks here compare the site with that record and
with who the invented people really are. They use none of the site's code for identity or routing.

Validations run and reports are frozen in between. `ValidationHistory` takes those steps, and
`ValidationChecks` checks that nothing but an amendment changes a result, and only an erasure an export.
"""

import itertools
from contextlib import ExitStack
from datetime import date
from random import Random

import pytest
from more_itertools import map_reduce

from classifier.models import Alert, Status
from classifier.services.shared import keys, wakeups
from tests.support import committed
from tests.support.history import History
from tests.support.hospital import RECIPIENT, Hospital
from tests.support.validation_checks import ValidationChecks
from tests.support.validation_history import ValidationHistory

# How often each step is taken in one round. A backup and its restore enclose the second round.
ROUND = {
    **{"c_store": 6, "upload": 5, "mix_up": 2, "race": 2, "pull": 1, "look_up": 1, "score": 4, "deliver": 5},
    **{"correct": 2, "resolve": 2, "merge": 1, "split": 1},
    **{"retention": 1, "erase": 1, "outage": 1, "pause": 2},
}
# These are taken in this order, at random places among a round's other steps.
VALIDATION_ROUND = (
    *(
        "import_labels",
        "import_scores",
        "start",
        "start",
        "read",
        "exclude",
        "import_labels",
        "import_scores",
    ),
    *("freeze_dashboard", "read", "update_references", "exclude", "read", "include", "freeze"),
)
MUST_HAPPEN = {
    *("live", "browser", "API", "pull", "look-up", "race", "ann", "bob", *RECIPIENT),
    *("typed", "untyped", "original", "retagged", "anonymised", "PNG"),
    *("correction", "resolution", "merge", "split", "original removed", "erasure"),
    *("outage", "recovery", "pause", "resumption", "backup", "restore"),
    *("result from PACS", "result from WARD", "result from SCANNER", "result held", "misfiled result"),
    *("validation against readers", "validation against import", "read", "adjudication", "stop"),
    *("late label", "late score", "exclusion", "inclusion", "update", "reference amended", "score amended"),
    *("report against readers", "report against import", "dashboard report"),
    *(
        f"listed as {each}"
        for each in ("counted", "excluded", "disputed", "no_reference", "unreadable", "erased")
    ),
    *(
        f"{each} after a freeze"
        for each in ("import_labels", "correct", "merge", "split", "exclude", "restore")
    ),
    *("rows erased from a validation", "rows erased from a dashboard", "frozen case joined"),
    *("result withheld", "withheld result sent"),
}
KINDS = ("report", "heat map")


def header_of(dataset):
    stated = ("PatientID", "PatientName", "IssuerOfPatientID", "PatientBirthDate", "AccessionNumber")
    return [str(dataset.get(each, "")) for each in (*stated, "StudyInstanceUID")]


def source_of(result):
    """Return the kind of a result, and the SOP Instance UID of the X-ray that it describes."""
    if result.Modality != "SR":
        return "heat map", result.SourceImageSequence[0].ReferencedSOPInstanceUID
    series = result.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    return "report", series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID


def evidence_of(person):
    return person.issuer, keys.key_of(date.fromisoformat(person.born))


def are_strangers(one, other):
    """Compare two pairs of an issuer and a birth date, by the first of those that both have."""
    compared = [ours != theirs for ours, theirs in zip(one, other, strict=True) if ours and theirs]
    return compared[:1] == [True]


class Oracle:
    def __init__(self, hospital, seed, validation_seed):
        """Give validations their own seed, so that changing their steps leaves the other steps alone."""
        self.hospital, self.random = hospital, Random(seed)
        self.history = History(hospital, self.random, self.check_receipt)
        self.validations = ValidationHistory(self.history, Random(validation_seed))
        self.check_validations = ValidationChecks(self.validations)
        self.delivered, self.withheld, self.ids = set(), set(), {}

    @property
    def record(self):
        return self.history.record

    def were_merged(self, *ids):
        return any(each.issuperset(ids) for each in self.record.merged)

    def contradiction(self, study, case, allow_merges=True):
        """Return how a header that names this study differs from the case, if it does."""
        person = study.person
        if not (allow_merges and self.were_merged(person.id, case.mrn)):
            if person.id != case.mrn:
                return "another id"
            if are_strangers(evidence_of(person), (case.issuer, case.birth_key)):
                return "a namesake"
        return "another accession number" if case.accession == "ENTERED" else ""

    def rivals(self, case, cases):
        decoded = [each for each in cases if each.status != Status.QUEUED]
        return [each for each in decoded if each.image == case.image and each != case]

    def check_receipt(self, node, result, cases):
        """Check that a result answers a live upload, reaches the right node and agrees with its case."""
        kind, sop_uid = source_of(result)
        self.history.note("received", node, kind, sop_uid, result.PatientID)
        answered = [
            (case, each)
            for case in cases
            for each in case.arrivals
            if (each.route, RECIPIENT.get(each.sender), each.sop_uid) == ("live", node, sop_uid)
        ]
        assert answered, f"{node} was sent a result that it was not meant to get."
        senders = {each.sender for _, each in answered} - self.history.paused
        assert senders, "The result of a paused node's image was sent."
        assert node not in self.history.paused, "A paused node was sent a result."
        case, arrival = answered[0]
        assert header_of(result) == header_of(arrival.dataset)
        assert arrival.study.person not in self.record.erased, "An erased patient was sent."
        assert not self.contradiction(arrival.study, case), f"{arrival} contradicts {case.mrn}."
        assert not self.rivals(case, cases), "The image is here under two patients."
        assert not self.validations.is_withheld(case), "A validation's readers are blind to this result."
        self.history.happened["withheld result sent"] += (node, sop_uid, kind) in self.withheld
        self.delivered.add((node, sop_uid, kind))
        self.record.sent.add((node, arrival.study, arrival.image))
        self.history.happened.update(f"result from {each}" for each in senders)

    def check_ids_change_only_by_decision(self, cases):
        ids = map_reduce(cases, lambda case: case.image, lambda case: case.mrn, lambda mrns: set(mrns) - {""})
        for image, before in self.ids.items():
            assert image in self.history.may_change or before <= ids[image], f"Image {image} lost an id."
        decoded = [each for each in cases if each.status != Status.QUEUED and each.mrn]
        self.ids = map_reduce(decoded, lambda case: case.image, lambda case: case.mrn, set)
        self.history.may_change = set()

    def check_whose_each_image_is(self, cases):
        """Until someone decides otherwise, an image is with those whom its files name, in any order."""
        for image, theirs in map_reduce(cases, lambda case: case.image).items():
            arrivals = [each for case in theirs for each in case.arrivals]
            is_decided = self.record.decided & {image, *(each.study for each in arrivals)}
            is_typed_over = any(each.header_id not in ("", each.stated_id) for each in arrivals)
            ids = {each.stated_id for each in arrivals} - {""}
            if is_decided or is_typed_over or any(each.status == Status.QUEUED for each in theirs):
                continue
            people = {each.study.person for each in arrivals if each.study}
            expected = len(people) + len(ids - {each.id for each in people})
            if not any(self.were_merged(each) for each in ids):
                assert {each.mrn for each in theirs} - {""} == ids, arrivals
                assert len(theirs) == max(expected, 1), arrivals
                assert {each.birth_key for each in theirs} - {""} == {evidence_of(e)[1] for e in people}

    def check_conflicts_can_be_resolved(self, cases):
        for case in cases:
            if case.status != Status.QUEUED and (rivals := self.rivals(case, cases)):
                assert any(each.conflicts_with_id for each in (case, *rivals)), (
                    f"Image {case.image} is twice."
                )

    def check_who_is_one_patient(self, cases):
        for one, other in itertools.combinations(cases, 2):
            ours, theirs = ((each.issuer, each.birth_key) for each in (one, other))
            pair = f"Images {one.image} ({one.mrn} {ours}) and {other.image} ({other.mrn} {theirs})"
            if one.patient_key == other.patient_key:
                is_alike = one.mrn and one.mrn == other.mrn and not are_strangers(ours, theirs)
                assert is_alike or self.were_merged(one.mrn, other.mrn), f"{pair} were joined."
            elif one.mrn and (one.mrn, ours) == (other.mrn, theirs) and one.birth_key:
                is_decided = one.mrn in self.record.split or self.were_merged(one.mrn)
                assert is_decided or one.patient_unclear, f"{pair} were kept apart."

    def check_misfiled_results_are_reported(self, cases):
        alerts = Alert.objects.filter(kind=Alert.Kind.MISFILED, ending="")
        reported = set(alerts.values_list("upload__sop_uid", flat=True))
        for case in cases:
            for each in case.arrivals:
                is_sent = (RECIPIENT.get(each.sender), each.study, each.image) in self.record.sent
                is_known = is_sent and each.route == "live" and each.study.person not in self.record.erased
                if is_known and self.contradiction(each.study, case):
                    assert each.sop_uid in reported, f"No alert says that {each} was misfiled."
                    self.history.happened["misfiled result"] += 1

    def check_the_erased_are_nowhere(self):
        if not self.record.erased:
            return
        everyone = {study.person for study in self.history.population.owner.values()}
        ids_in_use = {person.id for person in everyone - set(self.record.erased)}
        traces = {text for person in self.record.erased for text in (person.name, person.id)} - ids_in_use
        files = ((path, f"{path} {path.read_bytes()}") for path in self.hospital.stored_files())
        places = dict(itertools.chain(committed.all_rows(), files))
        for place, text in places.items():
            if place == "classifier_pullitem":
                studies = self.history.population.owner.values()
                found = [e.accession for e in studies if e.person in self.record.erased and e.uid in text]
            else:
                found = [each for each in traces if each in text.upper()]
            assert not found, f"{place} still has {found}."

    def check_all_that_is_owed_has_gone(self):
        cases = self.history.cases()
        for case, arrival in [(one, each) for one in cases for each in one.arrivals]:
            if arrival.route != "live" or arrival.study.person in self.record.erased:
                continue
            if self.rivals(case, cases) or self.contradiction(arrival.study, case, allow_merges=False):
                self.history.happened["result held"] += 1
                continue
            for kind in KINDS:
                if (owed := (RECIPIENT[arrival.sender], arrival.sop_uid, kind)) not in self.delivered:
                    assert self.validations.is_withheld(case), (
                        f"The {kind} for {arrival} was never delivered."
                    )
                    self.history.happened["result withheld"] += 1
                    self.withheld.add(owed)

    def take(self, step):
        """Take one step and check everything. Return whether the step had something to act on."""
        was_taken = (
            getattr(self.history if hasattr(self.history, step) else self.validations, step)() is not False
        )
        cases = self.history.cases()
        self.check_ids_change_only_by_decision(cases)
        self.check_whose_each_image_is(cases)
        self.check_conflicts_can_be_resolved(cases)
        self.check_who_is_one_patient(cases)
        self.check_misfiled_results_are_reported(cases)
        self.check_the_erased_are_nowhere()
        self.check_validations(step if was_taken else "nothing", cases)
        return was_taken

    def play_round(self):
        """Take the round's steps in random order. One that cannot act yet is tried again at the end."""
        steps = self.random.sample(list(ROUND), sum(ROUND.values()), counts=list(ROUND.values()))
        places = self.validations.random.sample(
            range(len(steps) + len(VALIDATION_ROUND)), len(VALIDATION_ROUND)
        )
        for place, step in zip(sorted(places), VALIDATION_ROUND, strict=True):
            steps.insert(place, step)
        again = [step for step in steps if not self.take(step)]
        for step in ("score", *again):
            self.take(step)

    def catch_up(self):
        """Remove every obstacle that is not about identity, and check that the results then arrive."""
        if self.history.paused:
            self.take("pause")
        if not all(node.server for node in self.hospital.nodes.values()):
            self.take("outage")
        self.deliver_all()
        if self.take("end_reading"):
            self.deliver_all()

    def deliver_all(self):
        # A heat map waits until a worker has made its picture.
        for step in ("score", "deliver") * 2:
            self.take(step)
        self.check_all_that_is_owed_has_gone()

    def play(self):
        self.play_round()
        self.take("back_up")
        self.play_round()
        self.catch_up()
        self.take("restore")
        self.play_round()
        self.catch_up()
        self.take("erase_reported")


@pytest.fixture(scope="module")
def template(django_db_setup, django_db_blocker, tmp_path_factory):
    with django_db_blocker.unblock():
        return committed.make_template(tmp_path_factory.mktemp("template"))


@pytest.fixture
def play(template, db, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(wakeups, "wake", lambda *_: None)

    def play(*seeds):
        with ExitStack() as stack:
            oracle = Oracle(Hospital(tmp_path, template, settings, stack), *seeds)
            try:
                oracle.play()
            except Exception as error:
                error.add_note("\n".join([f"The steps of seeds {seeds}:", *oracle.history.log]))
                raise
        return oracle.history.happened

    return play


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [(2, 1)], ids=str)
def test_every_result_goes_to_the_right_record_and_nowhere_else(play, seeds):
    happened = play(*seeds)

    assert not MUST_HAPPEN - set(+happened)
