"""Intake of new images: reads their headers, stores the files, creates the cases and wakes the workers."""

import hashlib
import logging
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

from classifier.identifiers import identifier, same
from classifier.imaging.headers import summary_of
from classifier.models import (
    Action,
    Batch,
    Case,
    Correction,
    Peer,
    PendingRemoval,
    Priority,
    Status,
    Upload,
    User,
)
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

# Up to this many images suggest that a user is waiting for the results, so they are scored first. More than
# this get bulk priority, however they are sent.
FEW_FILMS = 5
ANOTHER_PATIENT = (
    "This file is already here under another patient id, and that id has not been changed. Check the "
    "id and the file. The user who first sent it, or a reviewer, can correct the id on the case's page."
)


@dataclass(frozen=True)
class Sender:
    """Who sends an image, by which route, and the details that they typed, which override the header's."""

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


@dataclass(frozen=True)
class Arrival:
    """A received file that has not been stored yet, with its unsaved upload."""

    sender: Sender
    upload: Upload
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, sender: Sender, path: str, data: bytes) -> "Arrival":
        return cls(sender, _upload(sender, path, data), data)


def submit_film(sender: Sender, path: str, data: bytes) -> tuple[Upload, bool]:
    return submit(Arrival.of(sender, path, data))


def submit(arrival: Arrival) -> tuple[Upload, bool]:
    """Store a file, and return its upload and whether that upload is new.

    An identical file is added to the existing case. A different file with the same pixels gets its own case,
    which a worker merges later.
    """
    upload, data = arrival.upload, arrival.data
    while True:  # The loop repeats if someone sends or erases the same file in the meantime.
        if Case.objects.with_file(upload.sha256).exists():
            integrity.heal(upload.sha256, data)
            with case_lock():
                if known := Case.objects.with_file(upload.sha256).first():
                    return _add_to(known, arrival.sender, upload, data)
        if submit_new([arrival]):
            return upload, True


def submit_new(arrivals: Sequence[Arrival]) -> bool:
    """Create a case for each file in one transaction, and return True.

    If any of the files is already stored, create nothing and return False. The files must differ from each
    other, and their senders must be identical except for the details that were typed.
    """
    sender, uploads = arrivals[0].sender, [each.upload for each in arrivals]
    is_sample = bool(sender.batch and sender.batch.of_samples)
    cases = [
        Case(sha256=upload.sha256, priority=priority, is_sample=is_sample)
        for upload, priority in zip(uploads, _priorities(sender), strict=False)
    ]
    folders = [case.folder for case in cases]
    # If this process dies before the cases are committed, the sweep removes the orphaned files.
    files.schedule_removal(folders)
    _store_originals(cases, arrivals)
    try:
        are_new = _commit_new(sender, uploads, cases)
    except Refusal:
        files.remove(folders)
        raise
    if are_new:
        wakeups.announce_cases(len(cases))
    return are_new


@case_lock()
def _commit_new(sender: Sender, uploads: Sequence[Upload], cases: Sequence[Case]) -> bool:
    folders = [case.folder for case in cases]
    if Case.objects.with_file(*(case.sha256 for case in cases)).exists():
        files.discard(folders)
        return False
    if PendingRemoval.objects.filter(prefix__in=folders).delete()[0] < len(folders):
        raise StorageDown
    _clear_refusals(sender, uploads)
    corrected = filing.corrected_studies(uploads)
    for upload, case in zip(uploads, cases, strict=True):
        _file_new(upload, case, filing.corrections_of_study(upload) if upload.study_uid in corrected else [])
    _expose_and_audit(sender, cases)
    matching.match_cases(cases)
    vendor_matching.match_cases(cases)
    return True


def _store_originals(cases: Sequence[Case], arrivals: Sequence[Arrival]) -> None:
    for written, (case, arrival) in enumerate(zip(cases, arrivals, strict=True)):
        try:
            files.write(case.original_key, arrival.data)
        except OSError as error:
            logger.exception("An upload could not be stored")
            files.remove(each.folder for each in cases[:written])
            raise StorageDown from error


def _file_new(upload: Upload, case: Case, corrections: list[Correction]) -> None:
    """Save a new case under its patient and study, with its first upload and its study's corrections."""
    identity = Identity([(upload, corrections)])
    filing.take_identity(case, identity)
    patients.place([case], identity.decision)
    upload.case, upload.outcome = case, Upload.Outcome.NEW
    upload.save()
    owed_results.owe(upload)
    if corrections:
        upload.corrections.set(corrections)
        filing.settle([case])


def turn_away(sender: Sender, path: str, outcome: Upload.Outcome, reason: str, data: bytes = b"") -> Upload:
    """Record a file of a batch that creates no case, such as a refused or skipped one, and return its upload.

    The patient details in its header are stored, so that erasing the patient also removes this record.
    """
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


def _priorities(sender: Sender) -> Iterator[Priority]:
    """Return an endless iterator of the priorities for this sender's next new cases."""
    if sender.priority is not None:
        return repeat(sender.priority)
    if sender.batch and sender.batch.expected > FEW_FILMS:
        return repeat(Priority.BULK)
    waiting = Case.objects.filter(status=Status.QUEUED, priority=Priority.SINGLE).values("pk")
    theirs = Upload.objects.filter(case__in=waiting, user=sender.user)
    return chain(repeat(Priority.SINGLE, FEW_FILMS - theirs.count()), repeat(Priority.BULK))


def _add_to(case: Case, sender: Sender, upload: Upload, data: bytes) -> tuple[Upload, bool]:
    """Add a repeated upload of a file to its existing case, and return the upload and whether it is new.

    The upload can fill in the case's blank details, but it never overwrites any.
    """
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
            upload.batch = None  # The batch already lists this file, with other typed details.
        _clear_refusals(sender, [upload])
        upload.case, upload.outcome = case, Upload.Outcome.DUPLICATE
        upload.save()
        _expose_and_audit(sender, [case])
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


def _clear_refusals(sender: Sender, uploads: Sequence[Upload]) -> None:
    """Check that the batch still exists, and remove its earlier refusals of these files."""
    _check_batch(sender)
    if sender.batch:
        places = set(map(_place, uploads))
        for refused in sender.batch.uploads.filter(path__in=[each.path for each in uploads], case=None):
            if _place(refused) in places:
                refused.delete()


def _expose_and_audit(sender: Sender, cases: Sequence[Case]) -> None:
    if sender.user and not (sender.blind and sender.user.is_reviewer):
        blinding.expose(sender.user, cases)
    audit.record_each(sender.user, Action.UPLOADED, cases)
