"""Takes one film in: store the file, commit the row, then wake a worker."""

import hashlib
import logging
import unicodedata
from dataclasses import dataclass

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from classifier.models import Action, Batch, Case, Exposure, PendingRemoval, Priority, Status, Upload, User
from classifier.models.uploads import NAME_LENGTH
from classifier.services.shared import audit, files, wakeups
from classifier.services.shared.errors import Refusal, StorageDown
from classifier.services.shared.patients import patient_key
from classifier.services.versions import provenance

logger = logging.getLogger(__name__)

# A few films are someone waiting at the screen. More are a bulk load, however they are sent.
FEW_FILMS = 5
ANOTHER_PATIENT = "This file is already here under another patient id. Check the id and the file."


@dataclass(frozen=True)
class Sender:
    """Who sends a film, and what they say of it. What they type takes precedence over the file's tags."""

    user: User | None
    batch: Batch | None = None
    blind: bool = False
    patient_id: str = ""
    accession: str = ""
    site: str = ""


def match_name(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace("\\", "/").rsplit("/", 1)[-1]).casefold()[-NAME_LENGTH:]


def submit_film(sender: Sender, path: str, data: bytes) -> tuple[Upload, bool]:
    """The upload, and whether it is new. The same file is always the same case."""
    sha256 = hashlib.sha256(data).hexdigest()
    if upload := _join_known_case(sender, path, sha256):
        return upload
    case = Case(sha256=sha256, patient_id=sender.patient_id, accession=sender.accession, site=sender.site)
    case.is_sample = bool(sender.batch and sender.batch.of_samples)
    case.patient_key = patient_key(case)
    case.priority = _priority(sender)
    # Should this process die before the case commits, the sweep removes the file.
    stray = PendingRemoval.objects.create(
        folder=case.folder, due_at=timezone.now() + settings.SCORING_TIME_LIMIT
    )
    try:
        files.write(case.original_key, data)
    except OSError as error:
        logger.exception("An upload could not be stored")
        raise StorageDown from error
    try:
        with transaction.atomic():
            case.save()
            if not stray.delete()[0]:
                raise StorageDown
            created = _record(sender, path, case, Upload.Outcome.NEW)
    except IntegrityError:
        if upload := _join_known_case(sender, path, sha256):  # someone sent it in the meantime
            files.remove_folders([case.folder])
            return upload
        raise
    wakeups.announce_case()
    return created, True


def turn_away(sender: Sender, path: str, outcome: Upload.Outcome, reason: str, sha256: str = "") -> Upload:
    """Lists a file of a batch that makes no case."""
    details = {"user": sender.user, "match_name": match_name(path), "outcome": outcome, "reason": reason}
    return Upload.objects.get_or_create(
        batch=sender.batch, path=path[-NAME_LENGTH:], sha256=sha256, defaults=details
    )[0]


def _priority(sender: Sender) -> Priority:
    if sender.batch and sender.batch.expected > FEW_FILMS:
        return Priority.BULK
    waiting = Case.objects.filter(status=Status.QUEUED, priority=Priority.SINGLE).values("pk")
    theirs = Upload.objects.filter(case__in=waiting, user=sender.user)
    return Priority.BULK if theirs.count() >= FEW_FILMS else Priority.SINGLE


def _join_known_case(sender: Sender, path: str, sha256: str) -> tuple[Upload, bool] | None:
    known = Case.objects.filter(sha256=sha256)
    if not known.exists():
        return None
    with transaction.atomic():
        if not (case := known.select_for_update().first()):
            return None
        if sender.patient_id and case.patient_id not in ("", sender.patient_id):
            raise Refusal(ANOTHER_PATIENT)
        for fact in ("patient_id", "accession", "site"):
            setattr(case, fact, getattr(case, fact) or getattr(sender, fact))
        case.patient_key = patient_key(case)
        case.save(update_fields=["patient_id", "accession", "site", "patient_key"])
        provenance.note_case(case)
        earlier = case.uploads.filter(user=sender.user)
        if sender.batch:
            earlier = earlier.filter(batch=sender.batch, path=path[-NAME_LENGTH:])
        if upload := earlier.first():
            return upload, False
        return _record(sender, path, case, Upload.Outcome.DUPLICATE), True


def _record(sender: Sender, path: str, case: Case, outcome: Upload.Outcome) -> Upload:
    if sender.user and not (sender.blind and sender.user.is_reviewer):
        Exposure.objects.bulk_create([Exposure(case=case, user=sender.user)], ignore_conflicts=True)
    audit.record(sender.user, Action.UPLOADED, case)
    return Upload.objects.create(
        user=sender.user,
        batch=sender.batch,
        case=case,
        path=path[-NAME_LENGTH:],
        match_name=match_name(path),
        sha256=case.sha256,
        outcome=outcome,
    )
