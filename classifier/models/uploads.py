from typing import Any, Self
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.facts import ImageFacts
from classifier.models.fields import FoldedField
from classifier.models.patients import FACT_LENGTH, UID_LENGTH

NAME_LENGTH = 500


class BatchQuerySet(models.QuerySet["Batch"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_reviewer else self.filter(user=user)


class Batch(models.Model):
    """Files that were uploaded together. It has no name, because a folder's name can reveal its labels."""

    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="batches")
    created_at = models.DateTimeField(default=timezone.now)
    expected = models.PositiveIntegerField(default=0)
    # Keyed hashes of the paths of the archives whose files are already counted in `expected`.
    archives = models.JSONField(default=list)
    blind = models.BooleanField(default=False)
    site = models.CharField(max_length=FACT_LENGTH, blank=True)
    of_samples = models.BooleanField(default=False)

    objects = BatchQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Batch {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("batch", args=[self.pk])


class UploadQuerySet(models.QuerySet["Upload"]):
    def known_to(self, user: User) -> Self:
        """Return the uploads that the user may see.

        A reviewer sees all of them. A clinician sees their own and those from their DICOM nodes.
        """
        if user.is_reviewer:
            return self
        peers = list(user.peers.values_list("pk", flat=True))
        return self.filter(Q(user=user) | Q(peer__in=peers))


class Upload(ImageFacts):
    """One receipt of one file: who sent it and how, the details in its header, and any typed details.

    `patient_id`, `accession` and `site` hold the typed value if there was one, and otherwise the header's
    value. Only erasure changes the received details. Corrections are stored separately, as `Correction` rows.
    """

    class Route(models.TextChoices):
        BROWSER = "browser"
        API = "api"
        COMMAND = "command"
        LIVE = "live"
        PULL = "pull"

    class Outcome(models.TextChoices):
        NEW = "new"
        DUPLICATE = "duplicate"
        REFUSED = "refused"
        SKIPPED = "skipped"
        RESULT = "result", "A vendor's result"

    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="uploads")
    peer = models.ForeignKey("Peer", models.SET_NULL, null=True, related_name="uploads")
    batch = models.ForeignKey(Batch, models.CASCADE, null=True, related_name="uploads")
    # Empty for a user's upload from before release 0.3.0.
    route = models.CharField(max_length=8, choices=Route, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    # The file's path as it was sent, which often contains the patient's name.
    path = models.CharField(max_length=NAME_LENGTH)
    # The file name without its folders, in lower case, for matching against label sheets.
    match_name = models.CharField(max_length=NAME_LENGTH, db_index=True)
    folded_path = FoldedField(of=("path",))
    sha256 = models.CharField(max_length=64, blank=True)

    header_patient_id = models.CharField(max_length=FACT_LENGTH, blank=True)
    header_accession = models.CharField(max_length=FACT_LENGTH, blank=True)
    folded_header_id = FoldedField(of=("header_patient_id",), db_index=True)
    study_uid = models.CharField(max_length=UID_LENGTH, blank=True, db_index=True)
    # An `ImageKind`, or empty if the file is not DICOM.
    image_kind = models.CharField(max_length=16, blank=True)
    # The study's description. It is kept only to be shown in place of a file name that is just a UID.
    description = models.CharField(max_length=FACT_LENGTH, blank=True, db_default="")
    # Keyed hashes of the patient's name, so that erasure can recognise it after the original is removed.
    name_keys = models.JSONField(default=dict)
    # The sender confirmed that the typed id is right although the files name several patients.
    same_patient = models.BooleanField(default=False)

    # The remaining fields record the outcome of the upload.
    case = models.ForeignKey("Case", models.CASCADE, null=True, related_name="uploads")
    outcome = models.CharField(max_length=10, choices=Outcome)
    # Why the upload created no case or, for a duplicate, which of its details were not applied to the case.
    reason = models.TextField(blank=True)
    # False if the case is filed under a patient whom this sender did not name.
    shows_case = models.BooleanField(default=True)

    objects = UploadQuerySet.as_manager()

    is_open: Any  # Annotated by `batches.files_of`.

    class Meta:
        ordering = ["pk"]
        indexes = [
            models.Index(fields=["case"], name="case_not_shown", condition=Q(shows_case=False)),
            models.Index(fields=["peer", "route", "created_at"], name="uploads_of_a_node"),
            models.Index(fields=["sop_uid"], name="uploads_of_an_instance"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["batch", "path", "sha256"], name="a_file_counts_once_in_a_batch"),
            models.CheckConstraint(
                condition=Q(case__isnull=False, outcome__in=["new", "duplicate"])
                | Q(case=None, outcome__in=["refused", "skipped", "result"]),
                name="an_accepted_upload_has_a_case",
            ),
        ]

    def __str__(self) -> str:
        return f"Upload {self.pk}"

    @property
    def is_named_by_uid(self) -> bool:
        """Return whether the file's name is its SOP Instance UID, as it is for every image from a PACS."""
        return bool(self.sop_uid) and self.path == f"{self.sop_uid}.dcm"

    @property
    def title(self) -> str:
        """Return the file's name or, if that is only a UID, the study's description."""
        return (self.description or "DICOM image") if self.is_named_by_uid else self.path

    @property
    def shown_name(self) -> str | None:
        return self.path if (self.case.disclosed if self.case else self.is_open) else None

    @property
    def shown_reason(self) -> str:
        if not self.case:
            return self.reason
        if not self.shows_case:
            return "This X-ray is filed under a patient whom its sender did not name."
        is_copy = self.outcome == self.Outcome.DUPLICATE and self.case.status not in ("refused", "failed")
        known = "This X-ray was already here. It is the same case, and counts once." if is_copy else ""
        return " ".join(filter(None, [known, self.case.reason, self.reason]))


class LabelSheetQuerySet(models.QuerySet["LabelSheet"]):
    def of_labels(self) -> Self:
        """Return the sheets of labels or scores."""
        return self.filter(of_radiology_reports=False)

    def of_reports(self) -> Self:
        """Return the sheets of radiology reports, without loading their tables."""
        return self.filter(of_radiology_reports=True).defer("packed_table")


class LabelSheet(models.Model):
    """An uploaded spreadsheet that is waiting to be imported.

    It holds patient data, so it is soon deleted.
    """

    uuid = models.UUIDField(default=uuid4, unique=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    header = models.JSONField(default=list)
    header_row = models.PositiveIntegerField(default=1)
    rows = models.JSONField()
    choices = models.JSONField(default=dict)
    # For a sheet of scores: the model that produced them.
    model = models.JSONField(null=True)
    # A digest of the changes that the latest preview showed.
    previewed = models.CharField(max_length=64, blank=True)
    of_radiology_reports = models.BooleanField(default=False)
    # For a sheet of radiology reports: what its latest preview showed, or what its import did.
    report_outcomes = models.JSONField(null=True)
    # A sheet of radiology reports is large, so it is stored compressed here instead of in `header` and
    # `rows`.
    packed_table = models.BinaryField(default=b"")

    objects = LabelSheetQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.uuid)

    @property
    def cells(self) -> set[str]:
        return {
            *self.header,
            *(cell for _, cells in self.rows for cell in cells),
            *(" ".join(cells) for _, cells in self.rows),
        }


class Search(models.Model):
    """The text of a search, stored briefly so that URLs can hold this row's key and never a patient id."""

    key = models.CharField(max_length=16, unique=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="searches")
    text = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.key
