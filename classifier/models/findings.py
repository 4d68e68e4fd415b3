"""The findings that models and readers can be measured on."""

from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Lower

from classifier import labels

CODE_LENGTH = 32


class Presence(models.TextChoices):
    """An answer about one finding. A finding that nobody was asked about has no answer."""

    PRESENT = labels.PRESENT
    ABSENT = labels.ABSENT
    UNREADABLE = labels.UNREADABLE


class Finding(models.Model):
    """Something that a chest X-ray can show. Its code never changes, because sheets and programs use it."""

    code = models.CharField(
        primary_key=True,
        max_length=CODE_LENGTH,
        validators=[
            RegexValidator(
                r"^[a-z][a-z0-9_]*\Z",
                "Use lower-case letters, digits and underscores, and start with a letter.",
            )
        ],
    )
    name = models.CharField(max_length=60)
    snomed_code = models.CharField("SNOMED CT code", max_length=18, blank=True)
    radlex_code = models.CharField("RadLex code", max_length=18, blank=True)
    # Whether routine reading asks about it, in addition to the three-class label.
    routine = models.BooleanField("ask in routine reading", default=False)
    position = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        ordering = ["position", "code"]
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="one_finding_a_name", violation_error_message="That name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def follows_from_label(self) -> bool:
        """Return whether the three-class label already says if this finding is present."""
        return self.code in labels.POSITIVE_CLASSES
