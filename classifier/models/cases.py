import datetime
import secrets
from operator import attrgetter
from typing import Any, Self
from uuid import UUID

from django.db import connection, models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Upper
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.functional import cached_property

from classifier.labels import POSITIVE_CLASSES
from classifier.models.accounts import User
from classifier.models.choices import Label
from classifier.models.facts import ImageFacts
from classifier.models.fields import KeyedForeignKey
from classifier.models.jobs import Job
from classifier.models.originals import Copy, Original, id_range
from classifier.models.patients import FACT_LENGTH, HELD_OUT_ONE_IN, Patient, Study
from classifier.models.predictions import Prediction, Score
from classifier.models.references import CaseFinding, ConfirmedBy, Pcr
from classifier.models.uploads import Upload

SHUFFLE_PRIME = 2**31 - 1
# SQLite starts a query by listing a clinician's cases. Beyond this many, checking each case is quicker.
MANY_UPLOADS = 200_000
WITHHELD = (
    "This X-ray is filed under a patient whom you did not name, so its details and result are not shown to "
    "you. Do not rely on any result that you saw for it earlier. Check that you sent the right file, or ask "
    "a reviewer."
)


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SCORED = "scored"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"


WAITING = (Status.QUEUED, Status.RUNNING)
UNSCORED = ~Q(status=Status.SCORED)
UNCONFIRMED = Q(status=Status.SCORED, confirmed_label="")


class Priority(models.IntegerChoices):
    SINGLE = -1
    LIVE = 0
    BULK = 1


class CaseQuerySet(models.QuerySet["Case"]):
    def accessible_to(self, user: User) -> Self:
        """Return the cases that the user's role permits. `services/blinding.py` narrows these further."""
        if user.is_reviewer:
            return self.all()
        sent = Upload.objects.known_to(user)
        shown = sent.filter(shows_case=True)
        if connection.vendor == "sqlite" and sent.order_by().values("pk")[MANY_UPLOADS:].exists():
            return self.filter(Exists(shown.filter(case=OuterRef("pk"))))
        return self.filter(pk__in=shown.values("case"))

    def withheld_from(self, user: User) -> Self:
        """Return the cases that this clinician sent, but that belong to a patient whom they did not name."""
        if user.is_reviewer:
            return self.none()
        sent = Upload.objects.known_to(user).filter(case=OuterRef("pk"))
        withheld_from_anyone = Upload.objects.filter(shows_case=False).values("case")
        return self.filter(Exists(sent), ~Exists(sent.filter(shows_case=True)), pk__in=withheld_from_anyone)

    def with_id(self, *uuids: UUID | str) -> Self:
        """Filter by case id. The id of a merged duplicate matches the case that it was merged into."""
        return self._with_original(uuid__in=uuids)

    def with_short_id(self, start: str) -> Self:
        return self._with_original(uuid__range=id_range(start))

    def with_file(self, *sha256: str) -> Self:
        return self._with_original(sha256__in=sha256)

    def _with_original(self, **where: object) -> Self:
        # Search both tables in one statement, or a case that is being merged could be missed in both.
        own, joined = Case.objects.filter(**where).values("pk"), Copy.objects.filter(**where).values("case")
        return self.filter(pk__in=own.union(joined))

    def with_results(self) -> Self:
        return self.select_related("result__version").defer("result__version__manifest")

    def in_batch(self, *batches: int) -> Self:
        return self.filter(pk__in=Upload.objects.filter(batch__in=batches).values("case"))

    def with_status(self, *statuses: str) -> Self:
        # SQLite uses the index of unscored cases only if the query repeats that index's condition.
        return self.filter(Q() if Status.SCORED in statuses else UNSCORED, status__in=statuses)

    def waiting(self) -> Self:
        return self.filter(status__in=WAITING)

    def unconfirmed(self) -> Self:
        return self.filter(UNCONFIRMED)

    def held_out(self, wanted: bool = True) -> Self:
        """Return the cases of patients who are held out from local training, or the rest if not `wanted`."""
        cases = self.alias(lot=models.F("patient_key") % HELD_OUT_ONE_IN)
        return cases.filter(lot=0) if wanted else cases.exclude(lot=0)


# A queryset of cases with annotations, which the type checker cannot follow between functions.
AnnotatedCases = models.QuerySet[Any]


def random_shuffle() -> int:
    return secrets.randbelow(SHUFFLE_PRIME)


class Case(Original, Job, ImageFacts):
    """One X-ray image, however many times it was uploaded. The row is also the job that scores it."""

    is_sample = models.BooleanField(default=False)
    credit = models.TextField(blank=True)

    status = models.CharField(max_length=8, choices=Status, default=Status.QUEUED)
    priority = models.SmallIntegerField(choices=Priority, default=Priority.SINGLE)
    released = models.BooleanField(default=False)
    result = models.OneToOneField("Prediction", models.SET_NULL, null=True, related_name="shown_on")
    # Another case that has the same image under a different patient, until a reviewer resolves the conflict.
    conflicts_with = models.ForeignKey("self", models.SET_NULL, null=True, related_name="conflicts")

    # The patient, the study and their details are derived: see services/cases/identity.py.
    patient = KeyedForeignKey(Patient, models.PROTECT, related_name="cases")
    study = models.ForeignKey(Study, models.SET_NULL, null=True, related_name="cases")
    # Several patients have this id, and nothing says which of them this image shows.
    patient_unclear = models.BooleanField(default=False)
    # False for a case from an earlier release, until a worker has read its files' headers again.
    identified = models.BooleanField(default=True)
    # The original file's header names an erased patient, so the periodic clean-up removes the file once the
    # decoded image is stored.
    original_unwanted = models.BooleanField(default=False)
    patient_id = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    accession = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    site = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    view = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    # The date used in filters and metrics: the study date, or the upload date if there is none.
    date = models.DateField(default=timezone.localdate)

    width = models.PositiveIntegerField(null=True)
    height = models.PositiveIntegerField(null=True)
    fingerprint = models.CharField(max_length=16, blank=True)
    # The region of the full image that the small image shows. It is null for cases from release 0.1.0.
    frame = models.JSONField(null=True)

    # These fields are derived from the case's reads and references by services/reading/references.py.
    confirmed_label = models.CharField(max_length=16, choices=Label, blank=True)
    confirmed_by = models.CharField(max_length=16, choices=ConfirmedBy, blank=True)
    confirmed_since = models.DateTimeField(null=True)
    blind_label = models.CharField(max_length=16, choices=Label, blank=True)
    first_blind_answer = models.CharField(max_length=16, choices=Label, blank=True)
    second_blind_answer = models.CharField(max_length=16, choices=Label, blank=True)
    disputed = models.BooleanField(default=False)
    readers = models.SmallIntegerField(default=0)
    reads_required = models.SmallIntegerField(null=True)
    pcr = models.CharField(max_length=8, choices=Pcr, blank=True)

    # When its result first reached a PACS, where anyone may have seen it.
    sent_at = models.DateTimeField(null=True)

    shuffle = models.BigIntegerField(default=random_shuffle)

    objects = CaseQuerySet.as_manager()

    patient_key: int
    # Whether the user may see the result. It is annotated by `blinding.viewable_cases`.
    is_open: Any
    # Pages and replies show a result only once `blinding.disclose` has set this.
    disclosed = False
    # True only for the stand-in that `as_withheld` makes.
    is_withheld = False
    # Whether a clinician disagrees with the result. It is set by `objections.mark`.
    is_objected_to = False
    # Set by `Cohort.present` when the filters use a reference other than the case's confirmed label.
    counted_blind = counted_pcr = False
    counted_answer = report_label = ""

    class Meta:
        # Most of these are partial indexes, so that a query planner without statistics never chooses one of
        # them to scan the scored cases.
        indexes = [
            models.Index(fields=["priority", "id"], name="queued", condition=Q(status=Status.QUEUED)),
            models.Index(fields=["lease_until"], name="running", condition=Q(status=Status.RUNNING)),
            models.Index(fields=["status", "id"], name="unscored", condition=UNSCORED),
            models.Index(
                fields=["conflicts_with"], name="in_conflict", condition=Q(conflicts_with__isnull=False)
            ),
            models.Index(fields=["claim"], name="claimed", condition=Q(claim__isnull=False)),
            models.Index(fields=["id"], name="unidentified", condition=Q(identified=False)),
            models.Index(fields=["created_at"], name="with_original", condition=Q(original_removed=False)),
            models.Index(
                fields=["confirmed_since"], name="confirmed", condition=Q(confirmed_since__isnull=False)
            ),
            models.Index(fields=["id"], name="original_unwanted", condition=Q(original_unwanted=True)),
            models.Index(fields=["date"], name="by_date"),
            models.Index(Upper("accession"), name="by_accession_in_capitals"),
            models.Index(fields=["device", "station", "date", "id"], name="by_device"),
            models.Index(fields=["device", "date"], name="by_device_and_date"),
            models.Index(fields=["id"], name="samples", condition=Q(is_sample=True)),
            models.Index(
                fields=["shuffle", "readers", "conflicts_with", "status", "confirmed_label"],
                name="unconfirmed",
                condition=UNCONFIRMED,
            ),
            models.Index(fields=["id", "readers"], name="unconfirmed_by_id", condition=UNCONFIRMED),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(status__in=Status.values), name="known_status"),
            models.CheckConstraint(
                condition=Q(result=None) | Q(status=Status.SCORED), name="only_a_scored_case_has_a_result"
            ),
            models.CheckConstraint(
                condition=Q(confirmed_label="", confirmed_by="")
                | Q(confirmed_label__in=Label.values, confirmed_by__in=ConfirmedBy.values),
                name="a_confirmed_label_has_a_source",
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("case", args=[self.uuid])

    def as_withheld(self) -> "Case":
        """Return an unsaved stand-in that has only the case's id and a notice, for `withheld_from`."""
        stand_in = Case(uuid=self.uuid, created_at=self.created_at, status=Status.HELD, reason=WITHHELD)
        stand_in.is_withheld = True
        return stand_in

    @cached_property
    def counted_result(self) -> Prediction | Score | None:
        return self.result

    @property
    def state(self) -> str:
        """Return "disputed", "unconfirmed" or the confirmed label. A blind reader may see this value.

        A read is submitted with the state that its reviewer saw, so that an out-of-date read can be refused.
        """
        return "disputed" if self.disputed else self.confirmed_label or "unconfirmed"

    @property
    def confirmed_findings(self) -> list[CaseFinding]:
        """Return the confirmed findings, leaving out pneumonia and COVID-19 if the label is confirmed."""
        answered = POSITIVE_CLASSES if self.confirmed_label else ()
        confirmed = (each for each in self.findings.all() if each.confirmed_label)
        return sorted(
            (each for each in confirmed if each.finding_id not in answered), key=attrgetter("finding_id")
        )

    @property
    def upload_date(self) -> datetime.date:
        return timezone.localdate(self.created_at)

    @property
    def title(self) -> str:
        date = date_format(self.study_date) if self.study_date else ""
        ids = [self.accession, self.patient_id]
        return " \N{MIDDLE DOT} ".join(filter(None, [*(ids if any(ids) else [f"Case {self}"]), date]))

    @property
    def summary(self) -> str:
        """Return the patient's age and sex and the view, which even a blind reader may see."""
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
