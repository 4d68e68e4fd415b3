from uuid import uuid4

from django.db import models
from django.urls import reverse
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.cases import Case
from classifier.models.frozen import WrittenOnce
from classifier.models.validations import Validation


class FrozenExport(WrittenOnce):
    """The CSV from which a report's figures were computed. Only erasure changes it, by removing rows."""

    header = models.TextField()
    # The number of cases and the checksum at the time when the export was frozen.
    cases = models.PositiveIntegerField()
    sha256 = models.CharField(max_length=64)
    # The findings that the export's results refer to.
    findings = models.ManyToManyField("Finding", related_name="+")

    def __str__(self) -> str:
        return f"Frozen export {self.pk}"

    @property
    def erased(self) -> int:
        """Return the number of cases whose rows have been removed since it was frozen."""
        return self.cases - self.rows.count()


class FrozenRows(WrittenOnce):
    """One case's lines of a frozen export."""

    export = models.ForeignKey(FrozenExport, models.CASCADE, related_name="rows")
    case = models.ForeignKey(Case, models.CASCADE, related_name="frozen_rows")
    text = models.TextField()
    # False if the case's result was hidden from the report's author, and so is blank.
    has_result = models.BooleanField(default=True)

    def __str__(self) -> str:
        return f"Frozen rows {self.pk}"


class Report(WrittenOnce):
    """A validation report, stored as finished HTML so that neither new labels nor new code change it."""

    uuid = models.UUIDField(default=uuid4, unique=True)
    title = models.CharField(max_length=200)
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    body = models.TextField()
    figures = models.JSONField()
    validation = models.ForeignKey(Validation, models.PROTECT, null=True, related_name="reports")
    # Null for a report that the dashboard of release 0.2.0 or earlier froze.
    export = models.OneToOneField(FrozenExport, models.PROTECT, null=True, related_name="report")
    # The cases whose results the report reveals, although they were hidden from blind readers when it was
    # frozen.
    unconfirmed_cases = models.ManyToManyField(Case, related_name="reports")
    seen_by = models.ManyToManyField(User, related_name="seen_reports")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("report", args=[self.uuid])


class Withdrawal(WrittenOnce):
    """The withdrawal of a validation report. The report stays readable, with a notice of the withdrawal."""

    report = models.OneToOneField(Report, models.CASCADE, primary_key=True, related_name="withdrawal")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    reason = models.TextField()

    def __str__(self) -> str:
        return f"Withdrawal {self.pk}"


class KeptHeadline(models.Model):
    """A large site's unfiltered metrics, cached by a background task: see services/metrics/kept.py."""

    target = models.CharField(max_length=32, primary_key=True)
    counted_at = models.DateTimeField()
    took = models.DurationField()
    headline = models.TextField()

    def __str__(self) -> str:
        return self.target
