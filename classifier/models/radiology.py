"""Radiologists' own reports, and the labels that are extracted from them."""

import random
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone

from classifier import labels
from classifier.models.accounts import User
from classifier.models.findings import Finding
from classifier.radiology.incoming import ReportStatus, Unreadable

KEY_LENGTH = 200


class ReportRoute(models.TextChoices):
    HL7 = "hl7", "HL7"
    API = "api", "API"
    DICOM = "dicom", "DICOM"
    SHEET = "sheet", "Sheet"


class ReportOutcome(models.TextChoices):
    """The outcome of receiving a report, or a message that contained no report."""

    MATCHED = "matched", "Matched to an image"
    WAITING = "waiting", "Waiting for its image"
    OTHER_PATIENT = "other_patient", "Not matched, because the patient id disagrees"
    SEVERAL_PATIENTS = "several_patients", "Not matched, because it fits several patients"
    REPEAT = "repeat", "Already received"
    PRELIMINARY = "preliminary", "Discarded as preliminary"
    OTHER_EXAMINATION = "other_examination", "Discarded as not a chest X-ray"
    NO_IDENTIFIER = "no_identifier", "Discarded for lack of an accession number or study UID"
    EXPIRED = "expired", "Discarded after 14 days without a match"
    PDF = Unreadable.PDF.value, "Unreadable, because the body is a PDF"
    OTHER_FORMAT = Unreadable.OTHER_FORMAT.value, "Unreadable, because the body is not text"
    DAMAGED = Unreadable.DAMAGED.value, "Unreadable, because the body is damaged"
    EMPTY = Unreadable.EMPTY.value, "Unreadable, because there is no text"
    TOO_LONG = Unreadable.TOO_LONG.value, "Unreadable, because the text is too long"
    NOT_A_REPORT = "not_a_report", "Ignored, because the message holds no report"
    MALFORMED = "malformed", "Refused as malformed"
    TOO_LARGE = "too_large", "Refused as too large"


class ReportLabel(models.TextChoices):
    PRESENT = labels.PRESENT
    ABSENT = labels.ABSENT
    UNCERTAIN = labels.UNCERTAIN


def random_place() -> float:
    return random.random()


class RadiologyReport(models.Model):
    """One version of a study's radiology report. It is kept when a later version supersedes it."""

    uuid = models.UUIDField(default=uuid4, unique=True)
    # A keyed hash of everything that was received, used to recognise a repeat.
    digest = models.CharField(max_length=32, unique=True)
    # A keyed hash of the text alone, used to recognise the same report arriving by another route.
    wording = models.CharField(max_length=16, blank=True)
    route = models.CharField(max_length=8, choices=ReportRoute)
    # The users who have sent or imported it, and so cannot read its images blind.
    senders = models.ManyToManyField(User, related_name="+")
    status = models.CharField(max_length=16, choices=[(each.value, each.value) for each in ReportStatus])
    received_at = models.DateTimeField(default=timezone.now)
    issued_at = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)
    accessions = models.JSONField(default=list)
    study_uids = models.JSONField(default=list)
    patient_ids = models.JSONField(default=list)

    # These are derived from the identifiers: see services/radiology/matching.py.
    cases = models.ManyToManyField("Case", related_name="radiology_reports")
    match = models.CharField(max_length=20, choices=ReportOutcome, default=ReportOutcome.WAITING)
    unmatched_since = models.DateTimeField(null=True, default=timezone.now)

    # The following fields are derived from the text: see services/radiology/extraction.py. `rules` is the
    # fingerprint of the extraction rules that were used, and is empty if there is no text to extract from
    # again.
    rules = models.CharField(max_length=32, blank=True, db_index=True)
    extracted = models.JSONField(default=dict)
    # For each finding, the start and end offsets of the sentence that decided its label.
    sentences = models.JSONField(default=dict)
    # True if the text adds to the earlier version instead of replacing it.
    is_addendum = models.BooleanField(default=False)

    # The report's position in the random order in which reports are drawn for spot checks.
    place = models.FloatField(default=random_place, db_index=True)
    unreadable = models.CharField(max_length=20, choices=ReportOutcome, blank=True)
    text_removed = models.BooleanField(default=False)
    text = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["unmatched_since"],
                name="unmatched_reports",
                condition=Q(unmatched_since__isnull=False),
            ),
            models.Index(fields=["received_at"], name="reports_with_text", condition=Q(text_removed=False)),
        ]

    def __str__(self) -> str:
        return f"Radiology report {self.pk}"


class ReportKey(models.Model):
    """One of a report's identifiers, normalised so that image matching and erasure can look the report up."""

    report = models.ForeignKey(RadiologyReport, models.CASCADE, related_name="keys")
    key = models.CharField(max_length=KEY_LENGTH, db_index=True)

    def __str__(self) -> str:
        return f"Report key {self.pk}"


class LabelCorrection(models.Model):
    """A reviewer's correction of one finding's label in one version of a report.

    The latest correction applies.
    """

    report = models.ForeignKey(RadiologyReport, models.CASCADE, related_name="corrections")
    finding = models.ForeignKey(Finding, models.PROTECT, related_name="+", db_index=False)
    # Empty if the report does not say whether the finding is present.
    label = models.CharField(max_length=16, choices=ReportLabel, blank=True)
    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Label correction {self.pk}"


class CaseReport(models.Model):
    """The combined labels from all versions of a case's radiology report: see services/radiology/versions.py.

    A case has no row if it has no report, or if its report has been withdrawn.
    """

    case = models.OneToOneField("Case", models.CASCADE, primary_key=True, related_name="reported")
    report = models.ForeignKey(RadiologyReport, models.CASCADE, related_name="current_for")
    # The latest possible time at which any of the report versions in use was written.
    written_at = models.DateTimeField()
    # Maps the code of each finding that the report has a label for to its `ReportLabel`.
    labels = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"Report of case {self.pk}"


class SpotCheck(models.Model):
    """A report drawn at random for a reviewer to check, with the extracted and the checked labels."""

    report = models.OneToOneField(RadiologyReport, models.CASCADE, related_name="spot_check")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    drawn_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(null=True)
    # The labels as extracted when the report was drawn, so that phrases added later cannot inflate the
    # measured accuracy.
    extracted = models.JSONField(default=dict)
    checked = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"Spot check {self.pk}"


class PhraseList(models.Model):
    """The phrases that a site has added to one of the built-in lists."""

    class Kind(models.TextChoices):
        FINDING = "finding"
        CUE = "cue"

    kind = models.CharField(max_length=8, choices=Kind)
    # A finding's code, or a `Cue`.
    name = models.CharField(max_length=40)
    phrases = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="one_phrase_list")]

    def __str__(self) -> str:
        return f"Phrases for {self.name}"


class DiscardedReport(models.Model):
    """The digest of a discarded report. It is kept for a while, so that a repeat is not counted again."""

    digest = models.CharField(max_length=32, primary_key=True)
    discarded_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.digest


class ReportTally(models.Model):
    """The number of reports or messages with one outcome, such as matched or expired, for one route."""

    route = models.CharField(max_length=8, choices=ReportRoute)
    outcome = models.CharField(max_length=20, choices=ReportOutcome)
    count = models.PositiveBigIntegerField(default=0)
    last_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["route", "outcome"], name="one_report_tally")]

    def __str__(self) -> str:
        return f"{self.route}: {self.outcome}"
