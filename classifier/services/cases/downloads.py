"""Downloads of original files, which are the only stored images that can contain a patient's name."""

from uuid import UUID

from django.core.files.storage import default_storage
from django.http import FileResponse, Http404

from classifier.imaging import sniffing
from classifier.models import Action, Case, Original, User
from classifier.services.cases import integrity
from classifier.services.shared import audit, files
from classifier.services.shared.errors import Refusal

EXTENSIONS = {"DICOM": "dcm", "JPEG": "jpg", "": "bin"}


def originals_for(user: User, case: Case) -> list[Original]:
    """Return the case's original files that the user may download.

    An admin may download all of them. Other users may download only the files that they sent, because another
    sender's copy may identify a patient whom their own copy does not.
    """
    sent = {upload.sha256 for upload in case.uploads.all() if upload.user_id == user.pk}
    return [each for each in (case, *case.copies.order_by("pk")) if user.is_admin or each.sha256 in sent]


def original_for(user: User, case: Case, asked_for: UUID | None = None) -> Original | None:
    allowed = originals_for(user, case)
    return next((each for each in allowed if each.uuid == asked_for), allowed[0] if allowed else None)


def download(user: User, case: Case, asked_for: UUID) -> FileResponse:
    if not (original := original_for(user, case, asked_for)):
        raise Http404
    if original.original_removed:
        raise Http404("The original was removed at the end of its retention period.")
    if not files.is_intact(original):
        raise Refusal(files.LOST) if integrity.is_still_kept(original) else Http404
    kind = sniffing.film_format(files.read_start(original.original_key, sniffing.HEAD_BYTES))
    audit.record(user, Action.DOWNLOADED, case, "The original")
    return FileResponse(
        default_storage.open(original.original_key),
        as_attachment=True,
        filename=f"case-{original}.{EXTENSIONS.get(kind, kind.lower())}",
        content_type="application/octet-stream",
    )
