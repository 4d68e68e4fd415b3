from typing import Any, NoReturn

from django.db import models
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.frozen import WrittenOnce


class Action(models.TextChoices):
    SIGNED_IN = "signed_in", "Signed in"
    REFUSED_SIGN_IN = "refused_sign_in", "Was refused a sign-in"
    UPLOADED = "uploaded", "Uploaded"
    VIEWED = "viewed", "Viewed"
    PRELOADED = "preloaded", "Loaded an image ahead, without showing it"
    DOWNLOADED = "downloaded", "Downloaded"
    REVEALED = "revealed", "Asked to see the result"
    READ = "read", "Read"
    UNDID = "undid", "Undid a read"
    DISAGREED = "disagreed", "Disagreed with the result"
    RELEASED = "released", "Released"
    RETRIED = "retried", "Retried"
    IMPORTED = "imported", "Imported a label, PCR or score"
    IMPORTED_REPORTS = "imported_reports", "Imported radiology reports"
    CORRECTED_LABEL = "corrected_label", "Corrected a label from a radiology report"
    CHECKED_REPORT = "checked_report", "Spot-checked a radiology report"
    EXPORTED = "exported", "Exported"
    FROZE = "froze", "Froze a report"
    WITHDREW = "withdrew", "Withdrew a report"
    CHANGED_VALIDATION = "changed_validation", "Changed a validation"
    CORRECTED = "corrected", "Corrected the patient id, accession or site"
    JOINED = "joined", "Joined a copy"
    MERGED = "merged", "Merged patients"
    SPLIT = "split", "Split a patient"
    REMOVED_ORIGINAL = "removed_original", "Removed the original"
    ERASED = "erased", "Erased"
    CHANGED_USER = "changed_user", "Changed an account"
    CHANGED_SETTINGS = "changed_settings", "Changed the settings"
    CHANGED_MODEL = "changed_model", "Changed a model"
    CHANGED_CONNECTION = "changed_connection", "Changed a connection"
    PULLED = "pulled", "Pulled from a DICOM node"
    SENT = "sent", "Sent the result to a DICOM node"
    ENDED_ALERT = "ended_alert", "Ended an alert"
    BACKED_UP = "backed_up", "Took a backup"


class AppendOnly(models.QuerySet["AuditEvent"]):
    """A queryset that refuses updates and deletions. Database triggers refuse them too."""

    def update(self, **_: Any) -> NoReturn:
        raise TypeError("The audit trail is append-only.")

    def delete(self) -> NoReturn:
        raise TypeError("The audit trail is append-only.")


class AuditEvent(WrittenOnce):
    """One entry in the audit trail.

    It holds no patient details or labels, so it can be kept after a case is erased and cannot unblind anyone.
    """

    at = models.DateTimeField(default=timezone.now)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    action = models.CharField(max_length=24, choices=Action)
    case = models.UUIDField(null=True, db_index=True)
    model = models.CharField(max_length=120, blank=True, db_index=True)
    detail = models.TextField(blank=True)

    objects = AppendOnly.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.action} at {self.at}"

    def delete(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("The audit trail is append-only.")


class AuditedCases(WrittenOnce):
    """A group of case ids for an audit event that covers many cases, such as an export.

    Recording one event per case would make the audit trail too long to read.
    """

    event = models.ForeignKey(AuditEvent, models.PROTECT, related_name="cases")
    # The case ids in hexadecimal, each preceded by a space.
    ids = models.TextField()

    def __str__(self) -> str:
        return f"Cases of event {self.event_id}"
