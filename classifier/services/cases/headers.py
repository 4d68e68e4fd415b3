"""Copies the details in a file's DICOM header to its upload."""

from contextlib import suppress

from classifier.identifiers import identifier
from classifier.imaging.headers import HeaderSummary, summary_of
from classifier.models import Case, Upload
from classifier.models.facts import STUDY_FACTS, TYPED_FACTS
from classifier.services.cases import filing, names
from classifier.services.shared import files, keys


def record(upload: Upload, header: HeaderSummary) -> Upload:
    """Copy the header's details to the upload and return it unsaved. Details that the user typed are kept."""
    facts, hashed = header.facts, keys.Hasher()
    for fact in (*STUDY_FACTS, "issuer"):
        setattr(upload, fact, getattr(facts, fact))
    upload.header_patient_id, upload.header_accession = facts.patient_id, facts.accession
    upload.birth_key, upload.image_kind = hashed(facts.birth_date), header.image_kind
    upload.description = facts.description if upload.is_named_by_uid else ""
    upload.name_keys = names.name_keys(header.patient_name, hashed)
    return upload


def fill_untyped(upload: Upload, header: HeaderSummary) -> None:
    """Fill in the patient id, accession number and site from the header where the user typed none.

    A typed placeholder for an id counts as none.
    """
    upload.patient_id, upload.accession = identifier(upload.patient_id), identifier(upload.accession)
    for fact in TYPED_FACTS:
        setattr(upload, fact, getattr(upload, fact) or getattr(header.facts, fact))


def read_again(case: Case) -> dict[str, HeaderSummary]:
    """Return the headers of the case's files that are still stored intact, keyed by each file's SHA-256."""
    headers = {}
    for original in (case, *case.copies.all()):
        if not original.original_removed:
            with suppress(FileNotFoundError):
                headers[original.sha256] = summary_of(files.read_original(original))
    return headers


def complete(case: Case, headers: dict[str, HeaderSummary]) -> None:
    """Fill in the upload details that an earlier release did not store.

    The caller must hold the case lock.
    """
    for upload in case.uploads.all():
        header = headers.get(upload.sha256)
        if header:
            record(upload, header)
        # A case without a pixel hash comes from release 0.1.0, which stored placeholders as ids and stored no
        # id for a file that it had not decoded.
        if not case.pixel_hash:
            fill_untyped(upload, header or summary_of(b""))
        upload.save()
    case.identified = True
    filing.settle([case])
