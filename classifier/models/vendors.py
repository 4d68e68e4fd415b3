"""Vendors' products, what their reports said, and how that maps to the site's findings."""

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.findings import Finding
from classifier.models.patients import FACT_LENGTH, UID_LENGTH
from classifier.models.versions import ModelVersion
from classifier.vendor_results import LONGEST_NAME, Concept, Said, Statement


class VendorProduct(models.Model):
    """One software version of a vendor's product, with the mapping settings shared by its concepts."""

    version = models.OneToOneField(ModelVersion, models.PROTECT, primary_key=True, related_name="product")
    manufacturer = models.CharField(max_length=LONGEST_NAME, blank=True)
    name = models.CharField(max_length=LONGEST_NAME, blank=True)
    software_version = models.CharField(max_length=LONGEST_NAME, blank=True)
    # An identifier that all software versions of the product share.
    family = models.CharField(max_length=64, db_index=True)

    suspected_is_positive = models.BooleanField(default=True)
    unmentioned_is_absent = models.BooleanField(default=False)
    mapped_at = models.DateTimeField(null=True)
    # While a changed mapping is being applied, the primary key of the last case that has been updated.
    applied_up_to = models.BigIntegerField(null=True)

    received = models.PositiveBigIntegerField(default=0)
    discarded = models.PositiveBigIntegerField(default=0)
    last_received_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.version.title

    def get_absolute_url(self) -> str:
        return reverse("vendor", args=[self.pk])

    @property
    def is_being_applied(self) -> bool:
        return self.applied_up_to is not None


class VendorConcept(models.Model):
    """A concept in a product's reports, such as "nodule", and the site's finding that it maps to, if any."""

    product = models.ForeignKey(VendorProduct, models.CASCADE, related_name="concepts", db_index=False)
    key = models.CharField(max_length=LONGEST_NAME)
    name = models.CharField(max_length=LONGEST_NAME)

    finding = models.ForeignKey(Finding, models.PROTECT, null=True, related_name="+")
    # True if an admin chose `finding`, and False if it was inferred from the concept's code.
    is_chosen = models.BooleanField(default=False)
    # True until an admin saves the mapping after the concept has first arrived.
    is_new = models.BooleanField(default=True)
    # The score range and the threshold, on the product's own scale. Either all three are set or all are None.
    lowest = models.FloatField(null=True)
    highest = models.FloatField(null=True)
    threshold = models.FloatField(null=True)

    # A summary of the scores received so far, which helps an admin to choose the scale.
    numbers_seen = models.PositiveBigIntegerField(default=0)
    lowest_seen = models.FloatField(null=True)
    highest_seen = models.FloatField(null=True)
    stated_scale = models.CharField(max_length=LONGEST_NAME, blank=True)

    class Meta:
        ordering = ["name", "key"]
        constraints = [models.UniqueConstraint(fields=["product", "key"], name="one_concept_a_key")]

    def __str__(self) -> str:
        return self.name

    @property
    def standard_code(self) -> str:
        return self.key.replace(":", " ", 1) if self.key[:1].isupper() else ""

    @property
    def needs_scale(self) -> bool:
        return bool(self.finding_id and self.numbers_seen and self.threshold is None)

    @property
    def needs_finding(self) -> bool:
        return self.is_new and not self.finding_id

    def share_of(self, number: float | None) -> float | None:
        """Convert a score from the product's scale to the range 0 to 1. Return None if either is unknown."""
        if number is None or self.lowest is None or self.highest is None:
            return None
        return round((number - self.lowest) / (self.highest - self.lowest), 12)


class VendorReport(models.Model):
    """The contents of one report from a vendor's product. The file itself is not kept."""

    product = models.ForeignKey(VendorProduct, models.PROTECT, related_name="reports")
    # A keyed hash of the report's contents, used to recognise a repeat.
    digest = models.CharField(max_length=32, unique=True)
    received_at = models.DateTimeField(default=timezone.now)
    senders = models.ManyToManyField(User, related_name="+")
    # The batch that the report was uploaded in. It is null if the report has also arrived in another way.
    batch = models.ForeignKey("Batch", models.SET_NULL, null=True, related_name="vendor_reports")

    uid = models.CharField(max_length=UID_LENGTH, blank=True)
    replaces = models.JSONField(default=list)
    patient_id = models.CharField(max_length=FACT_LENGTH, blank=True)
    # The patient id, normalised for comparison.
    patient_match = models.TextField(blank=True, db_index=True)
    # The report's statements, each as the key, answer, number, note and images of a `Statement`.
    said = models.JSONField(default=list)
    failure = models.CharField(max_length=200, blank=True)
    unmatched_since = models.DateTimeField(null=True, default=timezone.now)

    class Meta:
        indexes = [
            models.Index(
                fields=["unmatched_since"],
                name="unmatched_results",
                condition=Q(unmatched_since__isnull=False),
            )
        ]

    def __str__(self) -> str:
        return f"Vendor report {self.pk}"

    @property
    def statements(self) -> list[Statement]:
        return [
            Statement(Concept(key, ""), Said(said), number, note, tuple(images))
            for key, said, number, note, images in self.said
        ]


class ReportedImage(models.Model):
    """An image that a vendor's report refers to, and the case that it has been matched to, if any."""

    class State(models.TextChoices):
        LINKED = "linked"
        WAITING = "waiting", "The image has not arrived."
        SIDE_VIEW = "side_view", "It is a lateral or derived image in a report on several images."
        OTHER_PATIENT = "other_patient", "The image with this UID has another patient id."
        OTHER_STUDY = "other_study", "The image with this UID belongs to another study."
        SEVERAL_CASES = "several_cases", "Several different images have this UID."
        UNATTRIBUTED = "unattributed", "The report does not say which of its images a finding is on."

    PROBLEMS = (State.OTHER_PATIENT, State.OTHER_STUDY, State.SEVERAL_CASES, State.UNATTRIBUTED)

    report = models.ForeignKey(VendorReport, models.CASCADE, related_name="images")
    # This repeats the report's product, so that one index lists a product's cases.
    product = models.ForeignKey(VendorProduct, models.PROTECT, related_name="images", db_index=False)
    position = models.PositiveSmallIntegerField()
    # A SOP Instance UID or a case's id. It is empty once the image has been erased.
    identifier = models.CharField(max_length=UID_LENGTH, blank=True, db_index=True)
    study_uid = models.CharField(max_length=UID_LENGTH, blank=True, db_index=True)
    series_uid = models.CharField(max_length=UID_LENGTH, blank=True)
    is_side_view = models.BooleanField(default=False)

    case = models.ForeignKey("Case", models.SET_NULL, null=True, related_name="vendor_results")
    state = models.CharField(max_length=16, choices=State, default=State.WAITING, db_index=True)

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["product", "case"], name="cases_of_a_product")]

    def __str__(self) -> str:
        return f"Reported image {self.pk}"
