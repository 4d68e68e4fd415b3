from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from classifier.models.accounts import User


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
    """A case's label from one source. It supersedes that source's last one, and no other's."""

    class Source(models.TextChoices):
        READING = "reading"
        IMPORT = "import"
        PCR = "pcr"

    case = models.ForeignKey("Case", models.CASCADE, related_name="references")
    source = models.CharField(max_length=16, choices=Source)
    # One of `Answer`, or of `Pcr`.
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
                fields=["case", "source"], condition=Q(superseded_at=None), name="one_reference_a_source"
            )
        ]

    def __str__(self) -> str:
        return f"Reference {self.pk}"
