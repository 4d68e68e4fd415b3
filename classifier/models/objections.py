from django.db import models
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.choices import Label
from classifier.models.reading import NOTE_LENGTH


class Objection(models.Model):
    """A user's "I disagree" with the model's result on a case. It asks for a review, and is not a label."""

    case = models.ForeignKey("Case", models.CASCADE, related_name="objections", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="objections")
    reason = models.TextField(blank=True, max_length=NOTE_LENGTH)
    created_at = models.DateTimeField(default=timezone.now)
    # The confirmed label that its author last saw, so that they are also told if the label is corrected.
    seen_label = models.CharField(max_length=16, choices=Label, blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["case", "user"], name="one_objection_a_user")]

    def __str__(self) -> str:
        return f"Objection {self.pk}"
