"""Adds validations and frozen reports to a random `History`, and records their expected state."""

from dataclasses import dataclass, field
from itertools import cycle

from classifier.models import Case, ModelVersion, Score, Status, Task, Validation
from classifier.services.reading import references

LABELS = ("normal", "pneumonia", "covid19", "other_finding", "unreadable")
TARGETS = ["effusion", "pneumonia"]
READERS = ["rita", "rob"]
MOST_VALIDATIONS = 3


@dataclass
class Planned:
    """A validation that has started."""

    pk: int
    reference: str
    cohort: set = field(default_factory=set)
    """The ids that its cases had at the start."""
    exclusions: dict = field(default_factory=dict)
    """The reason for each exclusion, by the member's key."""
    is_closed: bool = False
    amendments: int = 0
    result: dict = field(default_factory=dict)
    """Each cohort case's standing, reference and results after the previous step, by its key and finding."""
    listed: dict = field(default_factory=dict)
    """The entries of its cohort's list after the previous step, by case id, without the removed ones."""


@dataclass
class Frozen:
    """A report. The checks that follow its freezing fill in its body and its export."""

    figures: dict
    validation: Planned | None = None
    body: str = ""
    export: bytes = b""
    lines_by_case: dict = field(default_factory=dict)
    erased: int | None = None
    """How many erased cases its page reported when it was last opened."""


class ValidationHistory:
    """The possible validation events, one per method. A method returns False if it has nothing to act on."""

    def __init__(self, history, random):
        self.history, self.hospital, self.random = history, history.hospital, random
        self.vendor = ModelVersion.objects.create(
            name="Vendor",
            manifest={},
            file_names=[],
            origin="imported",
            kind_code="imported_scores",
            thresholds={"effusion": 0.5},
        ).pk
        self.amended, self.just_read = None, set()
        """The validation and the members whose result the current step is entitled to change."""

    @property
    def validations(self):
        return self.history.record.validations

    def _pick(self, options):
        return self.random.choice(options) if options else None

    def _being_read(self):
        return next((e for e in self.validations if e.reference == "readers" and not e.is_closed), None)

    def _do(self, validation, step, user="lead", **given):
        return self.hospital.reply(user, "post", f"validations/{validation.pk}/{step}/", given)

    def _some_cases(self):
        decoded = Case.objects.exclude(status=Status.QUEUED).order_by("pk")
        return [case for case in decoded if self.random.random() < 0.75]

    def import_labels(self):
        cases = self._some_cases()
        for case, label in zip(cases, cycle(self.random.sample(LABELS, len(LABELS)))):
            references.import_label(None, case, label)
            references.import_reference(
                None, case, "import", self.random.choice(["present", "absent"]), "effusion"
            )
        self.history.note("labels")
        self.history.happened["late label"] += sum(
            case.memberships.filter(validation__reference="import").exists() for case in cases
        )

    def import_scores(self):
        """Score some of the cases that have no score. Copies of one image get the same score."""
        images = {case.pk: case.image for case in self.history.cases()}
        for case in self._some_cases():
            if not case.scores.exists():
                value = images[case.pk] % 7 / 7
                Score.objects.create(
                    case=case,
                    version_id=self.vendor,
                    finding_id="effusion",
                    value=value,
                    positive=value >= 0.5,
                )
                self.history.happened["late score"] += case.memberships.exists()
        self.history.note("scores")

    def start(self):
        running = {each.reference for each in self.validations if not each.is_closed}
        reference = next((each for each in ("readers", "import") if each not in running), None)
        eligible = Case.objects.filter(status=Status.SCORED, conflicts_with=None).count()
        if not reference or eligible < 4 or len(self.validations) == MOST_VALIDATIONS:
            return False
        plan = {"name": "Study", "versions": ["first", "Vendor"], "targets": TARGETS, "reference": reference}
        if reference == "readers":
            plan |= {"readers": READERS, "adjudicators": ["judge"], "reads_required": 2, "sample_size": 5}
        validation = Planned(
            self.hospital.reply("lead", "post", "validations/", plan).json()["id"], reference
        )
        self._do(validation, "start")
        cohort = Case.objects.filter(memberships__validation=validation.pk)
        validation.cohort = set(map(str, cohort.values_list("uuid", flat=True)))
        self.validations.append(validation)
        self.history.note(f"validation against {reference}", validation.pk)
        return True

    def read(self):
        """Have each participant answer a few of their images. The readers often disagree."""
        if not (validation := self._being_read()):
            return False
        for user in ("judge", *READERS):
            tasks = Task.objects.pending().filter(
                member__validation=validation.pk, participant__user__username=user
            )
            for task in tasks.order_by("member")[:2]:
                marks = {code: self.random.random() < 0.3 for code in TARGETS}
                self._do(validation, "reads", user, case=task.member.case.uuid, findings=marks, note="Seen")
                self.just_read.add(task.member_id)
                self.history.note(task.kind, validation.pk, user, task.member_id, marks)
        return True

    def _amend(self, validation, event, step, **given):
        self._do(validation, step, **given)
        self.amended = validation.pk
        self.history.note(event, validation.pk, given)

    def _member(self, is_excluded):
        return self._pick(
            [
                (validation, member)
                for validation in self.validations
                for member in Validation.objects.get(pk=validation.pk).members.select_related("case")
                if (member.pk in validation.exclusions) == is_excluded
            ]
        )

    def exclude(self):
        if not (chosen := self._member(is_excluded=False)):
            return False
        validation, member = chosen
        validation.exclusions[member.pk] = reason = f"Reason {len(self.history.log)}"
        return self._amend(validation, "exclusion", "exclude", case=member.case.uuid, reason=reason)

    def include(self):
        if not (chosen := self._member(is_excluded=True)):
            return False
        validation, member = chosen
        del validation.exclusions[member.pk]
        return self._amend(validation, "inclusion", "include", case=member.case.uuid, reason="A mistake")

    def update_references(self):
        """Update one validation that has anything new, preferably one against imported labels."""
        for validation in sorted(self.validations, key=lambda each: (each.reference, -each.pk)):
            path = f"validations/{validation.pk}/update-references/"
            if self.hospital.ask("lead", "post", path, {"reason": "A second sheet"}):
                self.amended = validation.pk
                return self.history.note("update", validation.pk)
        return False

    def freeze(self):
        """Freeze a report of a validation that nobody is reading, even if it has one already."""
        validation = self._pick([each for each in self.validations if each is not self._being_read()])
        return bool(validation) and self._freeze(validation)

    def _freeze(self, validation):
        if validation is self._being_read():
            self._amend(validation, "stop", "stop", reason="Out of time")
        report, validation.is_closed = self._do(validation, "freeze").json(), True
        self.history.record.reports[report["id"]] = Frozen(report["figures"], validation)
        self.history.note(f"report against {validation.reference}", validation.pk)
        return True

    def end_reading(self):
        """Stop the validation that readers are blind in, and freeze its report."""
        return bool(validation := self._being_read()) and self._freeze(validation)

    def freeze_dashboard(self):
        if not Case.objects.filter(status=Status.SCORED).exclude(confirmed_label="").exists():
            return False
        report = self.hospital.reply("lead", "post", "reports/", {"title": "All cases"}).json()
        self.history.record.reports[report["id"]] = Frozen(report["figures"])
        return self.history.note("dashboard report")

    def erase_reported(self):
        """Erase a patient who is in a validation's report."""
        reported = [each for each in self.history.record.reports.values() if each.validation]
        return self.history.erase(lambda case: any(str(case.uuid) in each.lines_by_case for each in reported))

    def is_withheld(self, case):
        """Return whether readers are blind to this case, so that its result must not go to a PACS."""
        listed = validation.listed if (validation := self._being_read()) else {}
        ids = map(str, [case.uuid, *case.copies.values_list("uuid", flat=True)])
        return next((not listed[each]["exclusion"] for each in ids if each in listed), False)
