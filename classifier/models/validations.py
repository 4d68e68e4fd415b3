"""Validation studies: their plans, locked cohorts and reads, which are separate from routine reading."""

from collections import Counter
from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from classifier.labels import PNEUMONIA, POSITIVE_CLASSES
from classifier.models.accounts import User
from classifier.models.findings import Finding
from classifier.models.frozen import WrittenOnce
from classifier.models.reading import BaseRead, ReadQuerySet

MOST_CASES = 50_000
MOST_READS = 5


def default_targets() -> list[str]:
    return [PNEUMONIA]


class Validation(models.Model):
    class Standard(models.TextChoices):
        READERS = "readers", "Its own readers"
        IMPORT = "import", "Imported labels"
        CONFIRMED = "confirmed", "Confirmed labels, from any source"
        PCR = "pcr", "PCR"
        REPORT = "report", "Radiology reports"

    name = models.CharField(max_length=200)
    lead = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # The dashboard's filters, as a query string.
    filters = models.TextField(blank=True)
    sample_size = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(MOST_CASES)]
    )
    seed = models.PositiveIntegerField(default=1, validators=[MaxValueValidator(2**31 - 1)])
    one_film_a_patient = models.BooleanField(default=False)
    versions = models.ManyToManyField("ModelVersion", related_name="validations")
    # The codes of the findings that the validation measures.
    targets = models.JSONField(default=default_targets)
    reference = models.CharField(max_length=16, choices=Standard, default=Standard.READERS)
    reads_required = models.PositiveSmallIntegerField(
        "reads per image", default=1, validators=[MinValueValidator(1), MaxValueValidator(MOST_READS)]
    )
    # The acceptance criteria, each as the fields of a `stats.planning.Criterion`.
    criteria = models.JSONField(default=list, blank=True)
    prevalence = models.FloatField(
        default=0.3, validators=[MinValueValidator(0.001), MaxValueValidator(0.999)]
    )

    started_at = models.DateTimeField(null=True, editable=False)
    closed_at = models.DateTimeField(null=True, editable=False)
    # Scores imported after this time do not count. It is the validation's start time, unless an amendment
    # moved it.
    imports_until = models.DateTimeField(null=True, editable=False)
    # The findings that each model could be measured on at `imports_until`, keyed by `ModelVersion.key`.
    model_findings = models.JSONField(default=dict, editable=False)
    # The plan in words, how the cohort was drawn, and their checksum, as they were at the start.
    locked = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("validation", args=[self.pk])

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "running" if self.started_at else "draft"

    @property
    def target(self) -> str:
        return self.targets[0]

    @property
    def findings(self) -> list[Finding]:
        known = Finding.objects.in_bulk(self.targets)
        return [known[code] for code in self.targets if code in known]

    @property
    def by_readers(self) -> bool:
        """Return whether the reference standard comes from the validation's own readers."""
        return self.reference == self.Standard.READERS

    @property
    def by_report(self) -> bool:
        return self.reference == self.Standard.REPORT

    @property
    def asks_for_label(self) -> bool:
        """Return whether its readers give a three-class label, because that answers all of its findings."""
        return POSITIVE_CLASSES.keys() >= set(self.targets)

    def is_led_by(self, user: User) -> bool:
        return user.is_admin or user.pk == self.lead_id


class ParticipantQuerySet(models.QuerySet["Participant"]):
    def blind(self) -> Self:
        return self.filter(validation__started_at__isnull=False, finished_at=None)


class Participant(models.Model):
    """A reader or adjudicator in a validation.

    From the validation's start until they finish, its cases are hidden from them everywhere else in CXRweb.
    """

    validation = models.ForeignKey(Validation, models.CASCADE, related_name="participants")
    user = models.ForeignKey(User, models.PROTECT, related_name="participations")
    reads = models.BooleanField(default=False)
    adjudicates = models.BooleanField(default=False)
    # Reports and exports show this number instead of the participant's name.
    number = models.PositiveSmallIntegerField()
    finished_at = models.DateTimeField(null=True)

    objects = ParticipantQuerySet.as_manager()

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["validation", "user"], name="takes_part_once")]

    def __str__(self) -> str:
        return f"Reader {self.number}"


class CohortCase(models.Model):
    """A case in a validation's cohort."""

    validation = models.ForeignKey(Validation, models.CASCADE, related_name="members")
    case = models.ForeignKey("Case", models.CASCADE, related_name="memberships")
    exclusion = models.TextField(blank=True)
    # The reference answer for each finding, keyed by its code. It is the combined result of the validation's
    # own reads, or the chosen source's answer at the time when the references were locked.
    reference = models.JSONField(default=dict)
    # The next two fields are locked with the references, so that a later patient correction cannot silently
    # change the results.
    patient_key = models.BigIntegerField(default=0)
    # The reason (a `Standing`) why each excluded model's result does not count, keyed by `ModelVersion.key`.
    left_out = models.JSONField(default=dict)
    disputed = models.BooleanField(default=False)
    # The participants who could have seen this case's result, its label or a colleague's read of it.
    seen_by = models.ManyToManyField(User, related_name="+")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["validation", "case"], name="in_a_cohort_once")]

    def __str__(self) -> str:
        return f"Cohort case {self.pk}"


class RemovedCase(models.Model):
    """A case that has left a cohort because it no longer exists. Only its id and the cause are kept."""

    class Cause(models.TextChoices):
        ERASED = "erased", "Erased"
        DUPLICATE = "duplicate", "Found to be a copy of another image in the cohort"

    validation = models.ForeignKey(Validation, models.CASCADE, related_name="removed_members")
    case = models.UUIDField()
    cause = models.CharField(max_length=16, choices=Cause)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Removed case {self.pk}"

    @staticmethod
    def record(user: User | None, members: "models.QuerySet[CohortCase]", cause: "RemovedCase.Cause") -> None:
        """Record that these cohort cases are about to be deleted, and amend their validations."""
        leaving = list(members.values_list("validation", "case__uuid"))
        RemovedCase.objects.bulk_create(
            RemovedCase(validation_id=pk, case=case, cause=cause) for pk, case in leaving
        )
        for pk, count in Counter(pk for pk, _ in leaving).items():
            change = f"Removed {count:,} image{pluralize(count)} from the cohort"
            Amendment.objects.create(validation_id=pk, user=user, change=change, reason=cause.label)


class TaskQuerySet(models.QuerySet["Task"]):
    def pending(self) -> Self:
        """Return the unfinished tasks, except those of excluded cases.

        An excluded case keeps its tasks, because the exclusion may be undone.
        """
        return self.filter(done=False, member__exclusion="")


class Task(models.Model):
    """A case that a participant has to read or adjudicate.

    A disputed case has one task for each participant who may adjudicate it.
    """

    member = models.ForeignKey(CohortCase, models.CASCADE, related_name="tasks")
    participant = models.ForeignKey(Participant, models.CASCADE, related_name="tasks")
    kind = models.CharField(max_length=16, choices=BaseRead.Kind, default=BaseRead.Kind.READ)
    # The task's position in the participant's own shuffled order.
    place = models.FloatField()
    done = models.BooleanField(default=False)
    skipped_at = models.DateTimeField(null=True)

    objects = TaskQuerySet.as_manager()

    class Meta:
        ordering = ["place", "pk"]
        indexes = [models.Index(fields=["participant", "place"], name="to_do", condition=Q(done=False))]
        constraints = [models.UniqueConstraint(fields=["member", "participant"], name="one_task_a_case")]

    def __str__(self) -> str:
        return f"Task {self.pk}"


class ValidationRead(BaseRead):
    member = models.ForeignKey(CohortCase, models.CASCADE, related_name="reads")
    participant = models.ForeignKey(Participant, models.CASCADE, related_name="answers")
    confidence = models.PositiveSmallIntegerField(
        null=True, validators=[MinValueValidator(1), MaxValueValidator(5)]
    )
    seconds = models.FloatField(null=True)

    objects = ReadQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["member", "participant"],
                condition=Q(superseded_at=None),
                name="one_answer_a_participant",
            )
        ]

    def __str__(self) -> str:
        return f"Validation read {self.pk}"


class Amendment(WrittenOnce):
    """A change made to a validation after it started. Every later report lists it."""

    validation = models.ForeignKey(Validation, models.CASCADE, related_name="amendments")
    # Null for a change that CXRweb made automatically, such as merging two copies of an image.
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    change = models.TextField()
    reason = models.TextField()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.change

    @property
    def author(self) -> str:
        return self.user.username if self.user else "CXRweb"
