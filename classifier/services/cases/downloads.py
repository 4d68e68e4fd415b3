"""The original file, which alone may hold a patient's name."""

from django.core.files.storage import default_storage
from django.http import FileResponse, Http404

from classifier.imaging import sniffing
from classifier.models import Action, Case, User
from classifier.services.shared import audit

EXTENSIONS = {"DICOM": "dcm", "JPEG": "jpg", "": "bin"}


def may_download(user: User, case: Case) -> bool:
    return user.is_admin or case.uploads.filter(user=user).exists()


def original(user: User, case: Case) -> FileResponse:
    if not may_download(user, case):
        raise Http404
    with default_storage.open(case.original_key) as file:
        kind = sniffing.film_format(file.read(sniffing.HEAD_BYTES))
    audit.record(user, Action.DOWNLOADED, case)
    return FileResponse(
        default_storage.open(case.original_key),
        as_attachment=True,
        filename=f"case-{case}.{EXTENSIONS.get(kind, kind.lower())}",
        content_type="application/octet-stream",
    )
