from typing import Self
from uuid import uuid4

from django.db import models
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.cases import Case
from classifier.models.frozen import WrittenOnce
from classifier.models.validations import Member, Validation


class ReportQuerySet(models.QuerySet["Report"]):
    def visible_to(self, user: User) -> Self:
        """A report on a few cases would give their results away to a reviewer who has yet to read them."""
        reports = self.exclude(Exists(Case.objects.filter(reports=OuterRef("pk")).closed_to(user)))
        if (hidden := Member.hidden_from(user)) is None:
            return reports
        # The dashboard's reports do not record which cases they count.
        shares_a_case = Member.objects.filter(validation=OuterRef("validation"), case__in=hidden)
        return reports.filter(~Exists(shares_a_case), validation__isnull=False)


class Report(WrittenOnce):
    """A validation report, stored as finished HTML so that neither new labels nor new code change it."""

    uuid = models.UUIDField(default=uuid4, unique=True)
    title = models.CharField(max_length=200)
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    body = models.TextField()
    figures = models.JSONField()
    validation = models.ForeignKey(Validation, models.PROTECT, null=True, related_name="reports")
    unconfirmed_cases = models.ManyToManyField(Case, related_name="reports")

    objects = ReportQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("report", args=[self.uuid])


class Withdrawal(WrittenOnce):
    """A withdrawn report stays readable, under this."""

    report = models.OneToOneField(Report, models.CASCADE, primary_key=True, related_name="withdrawal")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    reason = models.TextField()

    def __str__(self) -> str:
        return f"Withdrawal {self.pk}"


class KeptHeadline(models.Model):
    """A large site's unfiltered metrics, counted in the background: see services/metrics/kept.py."""

    target = models.CharField(max_length=16, primary_key=True)
    counted_at = models.DateTimeField()
    took = models.DurationField()
    headline = models.TextField()

    def __str__(self) -> str:
        return self.target
