import secrets
from typing import Any, Self
from uuid import uuid4

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.choices import Answer
from classifier.models.reading import Exposure, Read
from classifier.models.uploads import Upload

FACT_LENGTH = 128
SHUFFLE_PRIME = 2**31 - 1
HELD_OUT_ONE_IN = 5


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SCORED = "scored"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"


WAITING = (Status.QUEUED, Status.RUNNING)


class Priority(models.IntegerChoices):
    SINGLE = 0
    BULK = 1


class Source(models.TextChoices):
    READ = "read", "one read"
    AGREEMENT = "agreement", "two readers' agreement"
    ADJUDICATION = "adjudication", "adjudication"
    IMPORT = "import", "an import"


class Pcr(models.TextChoices):
    POSITIVE = "positive"
    NEGATIVE = "negative"


def open_to(user: User, case: str = "") -> Q:
    """Whether this user may learn a case's result, reads, PCR and file names: the one rule of blinding.

    `case` is the path to the case, where the query starts from another model.
    """
    via, key = (f"{case}__", OuterRef(case)) if case else ("", OuterRef("pk"))
    return (
        Q(**{f"{via}confirmed_label__gt": ""})
        | Q(**{f"{via}status": Status.REFUSED})
        | Q(Exists(Exposure.objects.filter(case=key, user=user)))
        | Q(Exists(Read.objects.answers().filter(case=key, reviewer=user)))
    )


class CaseQuerySet(models.QuerySet["Case"]):
    def visible_to(self, user: User) -> Self:
        """Every case that this user may know of, with `is_open` on each."""
        cases = self if user.is_reviewer else self.filter(pk__in=user.uploads.values("case"))
        return cases.annotate(is_open=models.ExpressionWrapper(open_to(user), models.BooleanField()))

    def closed_to(self, user: User) -> Self:
        return self.exclude(open_to(user))

    def with_results(self) -> Self:
        return self.select_related("result__version").defer("result__version__manifest")

    def in_batch(self, batch: int) -> Self:
        return self.filter(pk__in=Upload.objects.filter(batch=batch).values("case"))

    def waiting(self) -> Self:
        return self.filter(status__in=WAITING)

    def unconfirmed(self) -> Self:
        return self.filter(status=Status.SCORED, confirmed_label="")

    def held_out(self, wanted: bool = True) -> Self:
        """The patients whom local training never sees, or with False the others."""
        cases = self.alias(lot=models.F("patient_key") % HELD_OUT_ONE_IN)
        return cases.filter(lot=0) if wanted else cases.exclude(lot=0)


# With annotations, which the type checker cannot follow from one function to the next.
AnnotatedCases = models.QuerySet[Any]


def random_shuffle() -> int:
    return secrets.randbelow(SHUFFLE_PRIME)


class Case(models.Model):
    """One film. Outside the database it is known only by `uuid`."""

    uuid = models.UUIDField(default=uuid4, unique=True, editable=False)
    sha256 = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    is_sample = models.BooleanField(default=False)
    credit = models.TextField(blank=True)

    status = models.CharField(max_length=8, choices=Status, default=Status.QUEUED)
    reason = models.TextField(blank=True)
    released = models.BooleanField(default=False)
    result = models.OneToOneField("Prediction", models.SET_NULL, null=True, related_name="shown_on")

    priority = models.SmallIntegerField(choices=Priority, default=Priority.SINGLE)
    not_before = models.DateTimeField(null=True)
    attempts = models.SmallIntegerField(default=0)
    claim = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)

    patient_id = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    accession = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    site = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    device = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    view = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    sex = models.CharField(max_length=1, blank=True)
    age = models.PositiveSmallIntegerField(null=True)
    study_date = models.DateField(null=True)
    # What figures file the case under: the study date, or else the day of upload.
    date = models.DateField(default=timezone.localdate)
    # A keyed hash of site and patient id, or of the film where there is no id.
    patient_key = models.BigIntegerField(db_index=True)

    width = models.PositiveIntegerField(null=True)
    height = models.PositiveIntegerField(null=True)
    fingerprint = models.CharField(max_length=16, blank=True)

    # These follow from the case's reads: see services/consensus.py.
    confirmed_label = models.CharField(max_length=16, choices=Answer, blank=True)
    confirmed_by = models.CharField(max_length=16, choices=Source, blank=True)
    first_confirmed_at = models.DateTimeField(null=True)
    blind_label = models.CharField(max_length=16, choices=Answer, blank=True)
    first_blind_answer = models.CharField(max_length=16, choices=Answer, blank=True)
    second_blind_answer = models.CharField(max_length=16, choices=Answer, blank=True)
    disputed = models.BooleanField(default=False)
    readers = models.SmallIntegerField(default=0)
    reads_required = models.SmallIntegerField(null=True)

    pcr = models.CharField(max_length=8, choices=Pcr, blank=True)
    shuffle = models.BigIntegerField(default=random_shuffle)

    objects = CaseQuerySet.as_manager()

    is_open: Any  # from `visible_to`

    class Meta:
        # Partial, so that a planner without statistics never takes one for a scan of the scored cases.
        indexes = [
            models.Index(fields=["priority", "id"], name="queued", condition=Q(status=Status.QUEUED)),
            models.Index(fields=["lease_until"], name="running", condition=Q(status=Status.RUNNING)),
            models.Index(fields=["claim"], name="claimed", condition=Q(claim__isnull=False)),
            models.Index(fields=["id"], name="samples", condition=Q(is_sample=True)),
            models.Index(
                fields=["id", "shuffle", "readers", "status", "confirmed_label"],
                name="unconfirmed",
                condition=Q(status=Status.SCORED, confirmed_label=""),
            ),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(status__in=Status.values), name="known_status"),
            models.CheckConstraint(
                condition=Q(result=None) | Q(status=Status.SCORED), name="only_a_scored_case_has_a_result"
            ),
            models.CheckConstraint(
                condition=Q(confirmed_label="", confirmed_by="")
                | Q(confirmed_label__in=Answer.values, confirmed_by__in=Source.values),
                name="a_confirmed_label_has_a_source",
            ),
        ]

    def __str__(self) -> str:
        return self.uuid.hex[:8]

    def get_absolute_url(self) -> str:
        return reverse("case", args=[self.uuid])

    @property
    def is_waiting(self) -> bool:
        return self.status in WAITING

    @property
    def reads_for_viewer(self) -> list[Read]:
        """The history, if the case is open to whoever fetched it. An adjudicator sees the disputed reads."""
        reads = self.reads.select_related("reviewer")
        return list(reads if self.is_open else reads.current() if self.disputed else [])

    @property
    def summary(self) -> str:
        """What a reader may know of the film, blind or not."""
        age = "" if self.age is None else f"{self.age} years"
        return " \N{MIDDLE DOT} ".join(filter(None, [age, self.sex, self.view]))

    @property
    def has_picture(self) -> bool:
        return self.width is not None

    @property
    def folder(self) -> str:
        return f"cases/{self.uuid.hex[:2]}/{self.uuid}"

    @property
    def original_key(self) -> str:
        return f"{self.folder}/original"

    @property
    def picture_key(self) -> str:
        return f"{self.folder}/picture.zst"

    @property
    def small_key(self) -> str:
        return f"{self.folder}/small.png"

    @property
    def file_keys(self) -> list[str]:
        return [self.original_key, *([self.picture_key, self.small_key] if self.has_picture else [])]
