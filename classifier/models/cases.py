import datetime
import secrets
from typing import Any, Self
from uuid import UUID

from django.db import models
from django.db.models import Exists, F, OuterRef, Q, Subquery
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.functional import cached_property

from classifier.models.accounts import User
from classifier.models.choices import Answer
from classifier.models.fields import FoldedField, KeyedForeignKey
from classifier.models.jobs import Job
from classifier.models.originals import Copy, Original, id_range
from classifier.models.patients import FACT_LENGTH, HELD_OUT_ONE_IN, UID_LENGTH, Patient, Study
from classifier.models.predictions import Prediction
from classifier.models.reading import Exposure, Read
from classifier.models.references import ConfirmedBy, Pcr
from classifier.models.uploads import TYPED_FACTS, Upload
from classifier.models.validations import Member

SHUFFLE_PRIME = 2**31 - 1


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SCORED = "scored"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"


WAITING = (Status.QUEUED, Status.RUNNING)


class Priority(models.IntegerChoices):
    SINGLE = -1
    LIVE = 0
    BULK = 1


def open_to(user: User, case: str = "") -> Q:
    """Whether this user may learn a case's result, reads, PCR and file names: the one rule of blinding.

    `case` is the path to the case, where the query starts from another model.
    """
    via, key = (f"{case}__", OuterRef(case)) if case else ("", OuterRef("pk"))
    if not user.is_reviewer:  # They never read, and have only their own cases.
        return Q(**{f"{via}pk__isnull": False})
    hidden = Member.hidden_from(user)
    return (Q() if hidden is None else ~Q(**{f"{via}pk__in": hidden})) & (
        Q(**{f"{via}confirmed_label__gt": ""})
        | Q(**{f"{via}status": Status.REFUSED})
        | Q(Exists(Exposure.objects.filter(case=key, user=user)))
        | Q(Exists(Read.objects.current().filter(case=key, reviewer=user)))
    )


class CaseQuerySet(models.QuerySet["Case"]):
    def visible_to(self, user: User) -> Self:
        """Without the cases of any validation that they are reading, whose labels they may not learn."""
        return self.viewable_by(user).not_hidden_from(user)

    def not_hidden_from(self, user: User | None) -> Self:
        hidden = user and Member.hidden_from(user)
        return self if hidden is None else self.exclude(pk__in=hidden)

    def viewable_by(self, user: User) -> Self:
        """Those whose picture this user may see, with `is_open`, and `known_…` for each of `TYPED_FACTS`.

        A clinician knows a film by what they sent with it, and not by what a colleague typed.
        """
        sent = Upload.objects.known_to(user)
        cases = self if user.is_reviewer else self.filter(pk__in=sent.values("case"))
        own = sent.filter(case=OuterRef("pk")).order_by("pk")
        known = {
            f"known_{fact}": F(fact) if user.is_reviewer else Subquery(own.values(fact)[:1])
            for fact in TYPED_FACTS
        }
        return cases.annotate(is_open=models.ExpressionWrapper(open_to(user), models.BooleanField()), **known)

    def with_id(self, *uuids: UUID | str) -> Self:
        """By a case's own id, or that of a copy that was joined to it."""
        return self._with_original(uuid__in=uuids)

    def with_short_id(self, start: str) -> Self:
        return self._with_original(uuid__range=id_range(start))

    def with_file(self, sha256: str) -> Self:
        return self._with_original(sha256=sha256)

    def _with_original(self, **where: object) -> Self:
        # One statement, or a case that is being joined would be found in neither table.
        own, joined = Case.objects.filter(**where).values("pk"), Copy.objects.filter(**where).values("case")
        return self.filter(pk__in=own.union(joined))

    def closed_to(self, user: User) -> Self:
        return self.exclude(open_to(user))

    def with_results(self) -> Self:
        return self.select_related("result__version").defer("result__version__manifest")

    def in_batch(self, *batches: int) -> Self:
        return self.filter(pk__in=Upload.objects.filter(batch__in=batches).values("case"))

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


class Case(Original, Job):
    """One image, however often it was sent. Scoring it is a job."""

    is_sample = models.BooleanField(default=False)
    credit = models.TextField(blank=True)

    status = models.CharField(max_length=8, choices=Status, default=Status.QUEUED)
    priority = models.SmallIntegerField(choices=Priority, default=Priority.SINGLE)
    released = models.BooleanField(default=False)
    result = models.OneToOneField("Prediction", models.SET_NULL, null=True, related_name="shown_on")
    # The same pixels under another patient id, until a reviewer says whose they are.
    conflicts_with = models.ForeignKey("self", models.SET_NULL, null=True, related_name="conflicts")

    patient = KeyedForeignKey(Patient, models.PROTECT, related_name="cases")
    study = models.ForeignKey(Study, models.SET_NULL, null=True, related_name="cases")
    # False for a case from release 0.1.0, until a worker has read its original again.
    identified = models.BooleanField(default=True)
    patient_id = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    issuer = models.CharField(max_length=FACT_LENGTH, blank=True)
    birth_key = models.CharField(max_length=16, blank=True)
    accession = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    folded_ids = FoldedField(of=("patient_id", "accession"))
    study_uid = models.CharField(max_length=UID_LENGTH, blank=True)
    series_uid = models.CharField(max_length=UID_LENGTH, blank=True)
    site = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    device = models.CharField(max_length=FACT_LENGTH, blank=True)
    view = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    sex = models.CharField(max_length=1, blank=True)
    age = models.PositiveSmallIntegerField(null=True)
    study_date = models.DateField(null=True)
    study_time = models.TimeField(null=True)
    # What figures file the case under: the study date, or else the day of upload.
    date = models.DateField(default=timezone.localdate)

    width = models.PositiveIntegerField(null=True)
    height = models.PositiveIntegerField(null=True)
    fingerprint = models.CharField(max_length=16, blank=True)
    # What the small picture shows of the whole. Null if it is from release 0.1.0, which found no frame.
    frame = models.JSONField(null=True)

    # These follow from the case's reads and references: see services/reading/references.py.
    confirmed_label = models.CharField(max_length=16, choices=Answer, blank=True)
    confirmed_by = models.CharField(max_length=16, choices=ConfirmedBy, blank=True)
    confirmed_since = models.DateTimeField(null=True)
    blind_label = models.CharField(max_length=16, choices=Answer, blank=True)
    first_blind_answer = models.CharField(max_length=16, choices=Answer, blank=True)
    second_blind_answer = models.CharField(max_length=16, choices=Answer, blank=True)
    disputed = models.BooleanField(default=False)
    readers = models.SmallIntegerField(default=0)
    reads_required = models.SmallIntegerField(null=True)
    pcr = models.CharField(max_length=8, choices=Pcr, blank=True)

    # When its result first went to a PACS, where anyone may have seen it.
    sent_at = models.DateTimeField(null=True)

    shuffle = models.BigIntegerField(default=random_shuffle)

    objects = CaseQuerySet.as_manager()

    patient_key: int
    # From `visible_to`.
    is_open: Any
    known_patient_id: Any
    known_accession: Any
    known_site: Any
    # Pages and replies show a result only once `exposure.disclose` has set this.
    disclosed = False
    # From `Cohort.present`: what the filters count it with, where that is not its own result and label.
    counted_blind = counted_pcr = False

    class Meta:
        # Partial, so that a planner without statistics never takes one for a scan of the scored cases.
        indexes = [
            models.Index(fields=["priority", "id"], name="queued", condition=Q(status=Status.QUEUED)),
            models.Index(fields=["lease_until"], name="running", condition=Q(status=Status.RUNNING)),
            models.Index(fields=["claim"], name="claimed", condition=Q(claim__isnull=False)),
            models.Index(fields=["id"], name="unidentified", condition=Q(identified=False)),
            models.Index(fields=["created_at"], name="with_original", condition=Q(original_removed=False)),
            models.Index(
                fields=["confirmed_since"], name="confirmed", condition=Q(confirmed_since__isnull=False)
            ),
            models.Index(fields=["date"], name="by_date"),
            models.Index(fields=["device", "date", "id"], name="by_device"),
            models.Index(fields=["id"], name="samples", condition=Q(is_sample=True)),
            models.Index(
                fields=["shuffle", "readers", "conflicts_with", "status", "confirmed_label"],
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
                | Q(confirmed_label__in=Answer.values, confirmed_by__in=ConfirmedBy.values),
                name="a_confirmed_label_has_a_source",
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("case", args=[self.uuid])

    @cached_property
    def counted_result(self) -> Prediction | None:
        return self.result

    @property
    def state(self) -> str:
        """How far its reading has come, in terms that a blind reader may know. An answer names this."""
        return "disputed" if self.disputed else self.confirmed_label or "unconfirmed"

    @property
    def upload_date(self) -> datetime.date:
        return timezone.localdate(self.created_at)

    @property
    def title(self) -> str:
        """What the user who fetched it knows it by."""
        date = date_format(self.study_date) if self.study_date else ""
        ids = [self.known_accession, self.known_patient_id]
        return " \N{MIDDLE DOT} ".join(filter(None, [*(ids if any(ids) else [f"Case {self}"]), date]))

    @property
    def summary(self) -> str:
        """What a reader may know of the film, blind or not."""
        age = "" if self.age is None else f"{self.age} years"
        return " \N{MIDDLE DOT} ".join(filter(None, [age, self.sex, self.view]))

    @property
    def has_picture(self) -> bool:
        return self.width is not None

    @property
    def picture_key(self) -> str:
        return f"{self.folder}/picture.zst"

    @property
    def small_key(self) -> str:
        return f"{self.folder}/small.png"
