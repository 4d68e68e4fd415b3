"""Reads the patient and study details from a file's header, even if its image is damaged or missing."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydicom.dataset import Dataset

from classifier.imaging import sniffing
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_facts
from classifier.imaging.dicom.hold_reasons import image_kind
from classifier.imaging.dicom.parsing import parse_header
from classifier.imaging.radiograph import Facts
from classifier.imaging.silence import silence


@dataclass(frozen=True)
class HeaderSummary:
    facts: Facts
    image_kind: str
    """An `ImageKind`, or empty if the file is not DICOM."""
    patient_name: str = field(repr=False)
    """This is stored only as keyed hashes, which let an erasure request find the patient by name."""


def summary_of(data: bytes) -> HeaderSummary:
    with silence:
        header = header_of(data)
        kind = image_kind(header) if header else ""
        return HeaderSummary(read_facts(header), kind, tags.text(header, "PatientName"))


def header_of(data: bytes) -> Dataset:
    """Return the file's DICOM header, or an empty dataset if it has no readable one.

    Both this call and any access to the tags must be inside `with silence`.
    """
    if sniffing.film_format(data) == "DICOM":
        with suppress(Exception):  # A damaged file is reported later, by the decoder.
            return parse_header(data)
    return Dataset()
