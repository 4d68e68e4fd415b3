from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.findings import Finding, Presence


class ConfirmedBy(models.TextChoices):
    READ = "read", "one read"
    AGREEMENT = "agreement", "two readers' agreement"
    ADJUDICATION = "adjudication", "adjudication"
    IMPORT = "import", "an import"


class Pcr(models.TextChoices):
    POSITIVE = "positive"
    NEGATIVE = "negative"


class ReferenceQuerySet(models.QuerySet["Reference"]):
    def current(self) -> Self:
        return self.filter(superseded_at=None)


class Reference(models.Model):
    """A reference label for a case from one source: reading, an import or a PCR test.

    It supersedes the same source's previous label for the same case and finding.
    """

    class Source(models.TextChoices):
        READING = "reading"
        IMPORT = "import"
        PCR = "pcr"

    case = models.ForeignKey("Case", models.CASCADE, related_name="references")
    source = models.CharField(max_length=16, choices=Source)
    # Null for a three-class label and for a PCR result.
    finding = models.ForeignKey(Finding, models.PROTECT, null=True, related_name="+", db_index=False)
    # A `Presence` if there is a finding, and otherwise a `Label` or a `Pcr`.
    label = models.CharField(max_length=16)
    confirmed_by = models.CharField(max_length=16, choices=ConfirmedBy)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)
    superseded_at = models.DateTimeField(null=True)

    objects = ReferenceQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["case", "source"],
                condition=Q(superseded_at=None, finding=None),
                name="one_reference_a_source",
            ),
            models.UniqueConstraint(
                fields=["case", "source", "finding"],
                condition=Q(superseded_at=None, finding__isnull=False),
                name="one_reference_a_finding",
            ),
        ]

    def __str__(self) -> str:
        return f"Reference {self.pk}"


class CaseFinding(models.Model):
    """A summary of a case's reads and reference labels for one finding: see services/reading/references.py.

    The same summary for the three-class label is stored in the case's own columns.
    """

    case = models.ForeignKey("Case", models.CASCADE, related_name="findings", db_index=False)
    finding = models.ForeignKey(Finding, models.PROTECT, related_name="+", db_index=False)
    # Blank while the finding waits for a second read or an adjudication.
    confirmed_label = models.CharField(max_length=16, choices=Presence, blank=True)
    confirmed_by = models.CharField(max_length=16, choices=ConfirmedBy, blank=True)
    confirmed_since = models.DateTimeField(null=True)
    blind_label = models.CharField(max_length=16, choices=Presence, blank=True)
    first_blind_answer = models.CharField(max_length=16, choices=Presence, blank=True)
    second_blind_answer = models.CharField(max_length=16, choices=Presence, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["case", "finding"], name="one_summary_a_finding")]

    def __str__(self) -> str:
        return f"{self.finding_id} of case {self.case_id}"
