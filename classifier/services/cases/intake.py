"""Takes one image in: reads its header, stores the file, commits the rows, and wakes a worker."""

import hashlib
import logging
import unicodedata
from dataclasses import dataclass

from classifier.identifiers import identifier, same
from classifier.imaging.headers import summary_of
from classifier.models import Action, Batch, Case, Peer, PendingRemoval, Priority, Status, Upload, User
from classifier.models.facts import TYPED_FACTS
from classifier.models.uploads import NAME_LENGTH
from classifier.services import blinding
from classifier.services.cases import copies, filing, headers, integrity, owed_results, patients
from classifier.services.cases.identity import Identity
from classifier.services.radiology import matching
from classifier.services.shared import audit, changes, files, wakeups
from classifier.services.shared.errors import Refusal, StorageDown
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import matching as vendor_matching

logger = logging.getLogger(__name__)

# A few images mean that someone is waiting at the screen. More are a bulk load, however they are sent.
FEW_FILMS = 5
ANOTHER_PATIENT = (
    "This file is already here under another patient id, which it keeps. Check the id and the file. "
    "Its first sender or a reviewer can correct the id on the case's page."
)


@dataclass(frozen=True)
class Sender:
    """Who sends an image, how, and what they typed. A typed value takes the place of the file's own."""

    user: User | None
    route: Upload.Route
    batch: Batch | None = None
    blind: bool = False
    patient_id: str = ""
    accession: str = ""
    site: str = ""
    same_patient: bool = False
    peer: Peer | None = None
    priority: Priority | None = None


def match_name(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace("\\", "/").rsplit("/", 1)[-1]).casefold()[-NAME_LENGTH:]


def _upload(sender: Sender, path: str, data: bytes) -> Upload:
    upload = Upload(
        path=path[-NAME_LENGTH:],
        match_name=match_name(path),
        sha256=hashlib.sha256(data).hexdigest(),
        **{
            name: getattr(sender, name)
            for name in ("user", "route", "peer", "batch", "same_patient", *TYPED_FACTS)
        },
    )
    header = summary_of(data)
    headers.fill_untyped(upload, header)
    return headers.record(upload, header)


def submit_film(sender: Sender, path: str, data: bytes) -> tuple[Upload, bool]:
    """Return the upload and whether it is new. The same file is the same case, and a worker joins copies."""
    upload = _upload(sender, path, data)
    if Case.objects.with_file(upload.sha256).exists():
        integrity.heal(upload.sha256, data)
        with case_lock():
            if known := Case.objects.with_file(upload.sha256).first():
                return _add_to(known, sender, upload, data)

    case = Case(sha256=upload.sha256, priority=_priority(sender))
    case.is_sample = bool(sender.batch and sender.batch.of_samples)
    # Should this process die before the case commits, the sweep removes the file.
    files.schedule_removal([case.folder])
    try:
        files.write(case.original_key, data)
    except OSError as error:
        logger.exception("An upload could not be stored")
        raise StorageDown from error
    with case_lock():
        if known := Case.objects.with_file(upload.sha256).first():  # Someone sent it in the meantime.
            files.discard([case.folder])
            return _add_to(known, sender, upload, data)
        if not PendingRemoval.objects.filter(prefix=case.folder).delete()[0]:
            raise StorageDown
        corrections = filing.corrections_of_study(upload)
        identity = Identity([(upload, corrections)])
        filing.take_identity(case, identity)
        patients.place([case], identity.decision)
        _record(sender, upload, case, Upload.Outcome.NEW)
        owed_results.owe(upload)
        if corrections:
            upload.corrections.set(corrections)
            filing.settle([case])
        else:
            matching.match_cases([case])
            vendor_matching.match_cases([case])
    wakeups.announce_case()
    return upload, True


def turn_away(sender: Sender, path: str, outcome: Upload.Outcome, reason: str, data: bytes = b"") -> Upload:
    """List a file of a batch that makes no case. Its header says whose it is, so that it can be erased."""
    upload = _upload(sender, path, data)
    upload.outcome, upload.reason, upload.sha256 = outcome, reason, upload.sha256 if data else ""
    with case_lock():
        _check_batch(sender)
        if known := Upload.objects.filter(batch=sender.batch, path=upload.path, sha256=upload.sha256).first():
            return known
        upload.save()
    return upload


def _check_batch(sender: Sender) -> None:
    if sender.batch and not Batch.objects.filter(pk=sender.batch.pk).exists():
        raise Refusal("This batch has just been erased.")


def _priority(sender: Sender) -> Priority:
    if sender.priority is not None:
        return sender.priority
    if sender.batch and sender.batch.expected > FEW_FILMS:
        return Priority.BULK
    waiting = Case.objects.filter(status=Status.QUEUED, priority=Priority.SINGLE).values("pk")
    theirs = Upload.objects.filter(case__in=waiting, user=sender.user)
    return Priority.BULK if theirs.count() >= FEW_FILMS else Priority.SINGLE


def _add_to(case: Case, sender: Sender, upload: Upload, data: bytes) -> tuple[Upload, bool]:
    """Add an arrival of a file that is already here. It fills the case's blanks, and overwrites nothing."""
    earlier = list(case.uploads.all())
    known_ids = (case.patient_id, upload.header_patient_id, *(each.patient_id for each in earlier))
    if (
        identifier(sender.patient_id)
        and case.patient_id
        and not any(same(upload.patient_id, each) for each in known_ids)
    ):
        raise Refusal(ANOTHER_PATIENT)

    repeated = next((each for each in earlier if _repeats(upload, each)), None)
    if repeated:
        upload = repeated
    else:
        if any((each.batch_id, each.path, each.sha256) == _place(upload) for each in earlier):
            upload.batch = None  # Its batch lists the file already, with other typed details.
        _record(sender, upload, case, Upload.Outcome.DUPLICATE)
        upload.corrections.set(filing.corrections_of_study(upload))
        changes.note([case])
    if owed_results.owe(upload):
        integrity.bring_back(upload.sha256, data)
        case.refresh_from_db()
    filing.settle([case])
    upload.case = copies.join_twins(case)
    if not repeated:
        upload.reason = copies.what_was_kept(upload.case, upload)
        upload.save(update_fields=["reason"])
    is_first = not any(_origin(each) == _origin(upload) for each in earlier)
    return upload, is_first or bool(upload.batch and not repeated)


def _place(upload: Upload) -> tuple[object, ...]:
    return upload.batch_id, upload.path, upload.sha256


def _origin(upload: Upload) -> tuple[object, ...]:
    return upload.user_id, upload.peer_id, upload.sha256


def _repeats(upload: Upload, earlier: Upload) -> bool:
    """Return whether the same sender has sent this file before in the same way, with nothing new typed."""
    is_same_way = (
        _place(upload) == _place(earlier) if upload.batch_id else _is_live(upload) == _is_live(earlier)
    )
    adds_nothing = all(getattr(upload, fact) in ("", getattr(earlier, fact)) for fact in TYPED_FACTS)
    return _origin(upload) == _origin(earlier) and is_same_way and adds_nothing


def _is_live(upload: Upload) -> bool:
    return upload.route == Upload.Route.LIVE


def _record(sender: Sender, upload: Upload, case: Case, outcome: Upload.Outcome) -> None:
    _check_batch(sender)
    if sender.user and not (sender.blind and sender.user.is_reviewer):
        blinding.expose(sender.user, [case])
    audit.record(sender.user, Action.UPLOADED, case)
    upload.case, upload.outcome = case, outcome
    # A file that this batch had refused may be taken now.
    if sender.batch:
        sender.batch.uploads.filter(path=upload.path, sha256=upload.sha256, case=None).delete()
    upload.save()
