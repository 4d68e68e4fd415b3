from django.db import models
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.frozen import WrittenOnce


class Correction(WrittenOnce):
    """A user's decision about the patient or details of some uploads. It is deleted with the last of them."""

    class Kind(models.TextChoices):
        CORRECTED = "corrected"
        RESOLVED = "resolved"
        MERGED = "merged"
        SPLIT = "split"

    # These kinds say that their uploads belong to one patient. The others change details.
    GROUPING_KINDS = (Kind.MERGED, Kind.SPLIT)

    kind = models.CharField(max_length=16, choices=Kind)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    uploads = models.ManyToManyField("Upload", related_name="corrections")
    # Whether it also applies to images of the same study that arrive later.
    whole_study = models.BooleanField(default=True)
    # The values that replace the uploads' own values, keyed by field name.
    facts = models.JSONField(default=dict)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Correction {self.pk}"
