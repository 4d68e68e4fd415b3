"""Batches of files that are uploaded together.

Sending a file again, in the same batch or in another, never creates a second case.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby
from typing import IO, Any, BinaryIO, cast

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db.models import Case as Choice
from django.db.models import Count, F, Q, QuerySet, Value, When
from django.utils import timezone
from more_itertools import consume

from classifier.identifiers import fold, identifier
from classifier.imaging import sniffing, sources
from classifier.imaging.headers import summary_of
from classifier.imaging.limits import describe_bytes
from classifier.imaging.radiograph import Unreadable
from classifier.models import Batch, Status, Upload, User
from classifier.models.cases import WAITING
from classifier.services import blinding
from classifier.services.cases import entries, result_files
from classifier.services.cases.intake import Sender, turn_away
from classifier.services.shared import keys
from classifier.services.shared.errors import Question
from classifier.services.shared.locks import case_lock

STATES = ("scored", "held", "refused", "failed", "duplicate", "result", "skipped", "waiting")
STALLED_AFTER = timedelta(minutes=10)


def open_batch(user: User | None, expected: int = 0, blind: bool = False, site: str = "") -> Batch:
    return Batch.objects.create(user=user, expected=expected, blind=blind, site=site)


def sender_of(batch: Batch, route: Upload.Route, **typed: Any) -> Sender:
    return Sender(batch.user, route, batch, batch.blind, site=batch.site, **typed)


def check_one_patient(patient_id: str, sent: Iterable[IO[bytes]], batch: Batch | None) -> None:
    """Ask for confirmation if a typed patient id would be applied to files of several patients.

    A typed id replaces the ids in the files' headers, so it would merge those patients into one.
    """
    if not (patient_id := identifier(patient_id)):
        return
    tagged = set(
        batch.uploads.filter(patient_id=patient_id).values_list("folded_header_id", flat=True)
        if batch
        else []
    )
    tagged |= {fold(summary_of(_head_of(file)).facts.patient_id) for file in sent}
    if (count := len(tagged - {""})) > 1:
        raise Question(
            f"These files name {count} different patients, and the id that you typed would merge them "
            "into one.",
            "same_patient",
        )


def add_files(sender: Sender, sent: Iterable[tuple[str, UploadedFile]]) -> None:
    """Add each (path, file) pair to the sender's batch. A ZIP archive is unpacked and its files are added."""
    for are_archives, run in groupby(sent, lambda each: sniffing.is_archive(_head_of(each[1]))):
        if not are_archives:
            consume(entries.add((sender, _entry_of(path, file)) for path, file in run))
            continue
        for path, file in run:
            try:
                _add_archive(sender, path, cast(BinaryIO, file))
            except Unreadable as error:
                turn_away(sender, path, Upload.Outcome.REFUSED, str(error), _head_of(file))


def _head_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(sniffing.HEADER_REACH)
    file.seek(0)
    return head


def _entry_of(path: str, file: UploadedFile) -> sources.Entry:
    try:
        settings.LIMITS.check_film_bytes(file.size or 0)
    except Unreadable as error:
        return sources.Entry(path, refused=str(error), head=_head_of(file))
    return sources.triage(path, file.read(), on_disc="/" in path)


def add_oversized(sender: Sender, path: str) -> None:
    """Record a file as refused when the client did not upload it because it exceeds the size limit."""
    film, archive = (
        describe_bytes(size) for size in (settings.LIMITS.film_bytes, settings.LIMITS.archive_bytes)
    )
    reason = f"The file is larger than the limit of {film} per image or {archive} per archive."
    turn_away(sender, path, Upload.Outcome.REFUSED, reason)


def add_lone_result(sender: Sender, path: str, data: bytes) -> Upload | None:
    """Handle a vendor's structured report that was uploaded as a single image, and return its upload.

    The report is put in a new batch of its own. Return None if the file is not a vendor's report, or if the
    sender may not send one.
    """
    if not (result_files.may_send(sender) and (result := result_files.read(data))):
        return None
    return result_files.submit(replace(sender, batch=open_batch(sender.user, 1)), path, data, result)


def _add_archive(sender: Sender, path: str, file: BinaryIO) -> None:
    batch = cast(Batch, sender.batch)
    members = sources.check_archive(file, settings.LIMITS)
    if not members:
        raise Unreadable("The archive is empty.")
    if sender.patient_id or sender.accession:
        raise Unreadable(
            "A typed patient id or accession number applies to one image, not an archive. Upload the "
            "archive without them."
        )
    _expect_members(batch, path, members)
    found = sources.walk_archive(file, settings.LIMITS)
    consume(entries.add((sender, replace(entry, name=f"{path}/{entry.name}")) for entry in found))


@case_lock()
def _expect_members(batch: Batch, path: str, members: int) -> None:
    """Raise the batch's expected file count to include the files in an archive.

    The client counted the archive as one file. The count is adjusted only once, even if the archive is sent
    again.
    """
    for row in Batch.objects.filter(pk=batch.pk):
        if (key := keys.key_of(path)) not in row.archives:
            row.archives.append(key)
            row.expected = max(row.expected, row.uploads.count() + 1) + members - 1
            row.save()
        batch.expected = row.expected


def files_of(batch: Batch, user: User) -> QuerySet[Any]:
    """Return the batch's uploads, annotated with `state` and `is_open` (whether the user may see the name).

    A file name can reveal the label, so it is hidden from blind readers. The name of a file that created no
    case is shown only to its sender, or to everyone if the file was imported by a command.
    """
    own_without_case = Q(case=None, user=user) | Q(case=None, user=None)
    is_open = Choice(When(own_without_case | blinding.is_open(user, "case"), then=True), default=False)
    files = with_states(batch.uploads.all()).annotate(is_open=is_open).select_related("case")
    # Files with hidden names are shuffled. In folder order, a blind reader could guess a hidden name from the
    # names next to it.
    return files.order_by(
        Choice(When(is_open=True, then="pk"), default=None).asc(nulls_last=True), "case__shuffle", "pk"
    )


def disclose_names(user: User, page: Iterable[Upload]) -> None:
    """Reveal the file names that the user may see in one page of `files_of`, and record the disclosure."""
    for upload in page:
        if upload.case:
            upload.case.is_open = upload.is_open
    blinding.disclose(user, [upload.case for upload in page if upload.case])


def with_states(uploads: QuerySet[Upload]) -> QuerySet[Any]:
    """Annotate each upload with `state`, which is one of `STATES`."""
    state = Choice(
        When(case__status__in=[Status.REFUSED, Status.FAILED], then=F("case__status")),
        When(~Q(outcome=Upload.Outcome.NEW), then=F("outcome")),
        When(case__status__in=WAITING, then=Value("waiting")),
        default=F("case__status"),
    )
    return uploads.annotate(state=state)


def counts(batch: Batch) -> dict[str, int]:
    found = dict(with_states(batch.uploads.order_by()).values_list("state").annotate(Count("pk")))
    return {state: found.get(state, 0) for state in STATES}


@dataclass(frozen=True)
class Progress:
    counts: dict[str, int]
    received: int
    missing: int
    """The number of files that the client announced but that have not arrived."""
    arriving: bool

    @property
    def total(self) -> int:
        return self.received + self.missing

    @property
    def done(self) -> int:
        return self.received - self.counts["waiting"]

    @property
    def is_moving(self) -> bool:
        return self.arriving or bool(self.counts["waiting"])


def progress(batch: Batch) -> Progress:
    found = counts(batch)
    received = sum(found.values())
    missing = max(0, batch.expected - received)
    latest = batch.uploads.values_list("created_at", flat=True).last() or batch.created_at
    return Progress(found, received, missing, bool(missing) and timezone.now() - latest < STALLED_AFTER)
