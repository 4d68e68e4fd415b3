"""Takes one film in: read its header, store the file, commit the row, then wake a worker."""

import hashlib
import logging
import unicodedata
from dataclasses import dataclass

from classifier.identifiers import identifier
from classifier.imaging.headers import facts_of
from classifier.imaging.radiograph import Facts
from classifier.models import Action, Batch, Case, Peer, PendingRemoval, Priority, Status, Upload, User
from classifier.models.uploads import NAME_LENGTH, TYPED_FACTS
from classifier.services.cases import copies, corrections, integrity, patients
from classifier.services.reading import exposure
from classifier.services.shared import audit, files, keys, wakeups
from classifier.services.shared.errors import Refusal, StorageDown
from classifier.services.shared.locks import case_lock

logger = logging.getLogger(__name__)

# A few films are someone waiting at the screen. More are a bulk load, however they are sent.
FEW_FILMS = 5
ANOTHER_PATIENT = (
    "This file is already here under another patient id, which it keeps. Check the id and the file. "
    "Its first sender or a reviewer can correct the id on the case's page."
)


@dataclass(frozen=True)
class Sender:
    """Who sends a film, and what they say of it. What they type takes precedence over the file's tags."""

    user: User | None
    batch: Batch | None = None
    blind: bool = False
    patient_id: str = ""
    accession: str = ""
    site: str = ""
    peer: Peer | None = None
    priority: Priority | None = None

    @property
    def typed(self) -> dict[str, str]:
        ids = {"patient_id": identifier(self.patient_id), "accession": identifier(self.accession)}
        return ids | {"site": self.site}


def match_name(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace("\\", "/").rsplit("/", 1)[-1]).casefold()[-NAME_LENGTH:]


def _upload(sender: Sender, path: str, sha256: str, facts: Facts) -> Upload:
    return Upload(
        user=sender.user,
        peer=sender.peer,
        batch=sender.batch,
        path=path[-NAME_LENGTH:],
        match_name=match_name(path),
        sha256=sha256,
        tagged_id_key=keys.key_of(facts.patient_id),
        **{fact: value or getattr(facts, fact) for fact, value in sender.typed.items()},
    )


def submit_film(sender: Sender, path: str, data: bytes) -> tuple[Upload, bool]:
    """The upload, and whether it is new. The same file is the same case; a worker joins other copies."""
    facts = facts_of(data)
    upload = _upload(sender, path, hashlib.sha256(data).hexdigest(), facts)
    if Case.objects.with_file(upload.sha256).exists():
        integrity.heal(upload.sha256, data)
        with case_lock():
            if known := Case.objects.with_file(upload.sha256).first():
                return _add_to(known, sender, upload)

    case = Case(sha256=upload.sha256, priority=_priority(sender), **sender.typed)
    case.is_sample = bool(sender.batch and sender.batch.of_samples)
    patients.take_facts(case, facts)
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
            return _add_to(known, sender, upload)
        if not PendingRemoval.objects.filter(prefix=case.folder).delete()[0]:
            raise StorageDown
        patients.place(case)
        _record(sender, upload, case, Upload.Outcome.NEW)
    wakeups.announce_case()
    return upload, True


def turn_away(sender: Sender, path: str, outcome: Upload.Outcome, reason: str, data: bytes = b"") -> Upload:
    """Lists a file of a batch that makes no case. Its header says whose it is, so that it can be erased."""
    upload = _upload(sender, path, hashlib.sha256(data).hexdigest() if data else "", facts_of(data))
    upload.outcome, upload.reason = outcome, reason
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


def _add_to(case: Case, sender: Sender, upload: Upload) -> tuple[Upload, bool]:
    """What the sender typed fills the case's blanks, and overwrites nothing."""
    typed = {fact: value for fact, value in sender.typed.items() if value}
    if "patient_id" in typed and not copies.has_gone_by(case, typed["patient_id"]):
        raise Refusal(ANOTHER_PATIENT)
    case = corrections.set_facts(case, {fact: typed[fact] for fact in typed if not getattr(case, fact)})
    upload.reason = copies.what_was_kept(case, upload)

    # Among the case's own few uploads, since a planner might otherwise search all of the user's.
    own = [
        each
        for each in case.uploads.all()
        if (each.user_id, each.peer_id) == (upload.user_id, upload.peer_id)
    ]
    for earlier in own:
        for fact in TYPED_FACTS:
            setattr(earlier, fact, getattr(earlier, fact) or getattr(upload, fact))
        earlier.save()
    place = (upload.batch_id, upload.path, upload.sha256)
    for earlier in own:
        if (earlier.batch_id, earlier.path, earlier.sha256) == place or (
            not sender.batch and earlier.sha256 == upload.sha256
        ):
            earlier.reason = upload.reason
            earlier.save(update_fields=["reason"])
            return earlier, False
    _record(sender, upload, case, Upload.Outcome.DUPLICATE)
    return upload, True


def _record(sender: Sender, upload: Upload, case: Case, outcome: Upload.Outcome) -> None:
    _check_batch(sender)
    if sender.user and not (sender.blind and sender.user.is_reviewer):
        exposure.expose(sender.user, [case])
    audit.record(sender.user, Action.UPLOADED, case)
    upload.case, upload.outcome = case, outcome
    # A file that this batch had refused may be taken now.
    if sender.batch:
        sender.batch.uploads.filter(path=upload.path, sha256=upload.sha256, case=None).delete()
    upload.save()
