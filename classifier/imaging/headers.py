"""What a file says of its patient and study, even if its picture is damaged or it holds none."""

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
    """Stored only as keyed hashes, which let erasure recognise the name."""


def summary_of(data: bytes) -> HeaderSummary:
    with silence:
        header = header_of(data)
        kind = image_kind(header) if header else ""
        return HeaderSummary(read_facts(header), kind, tags.text(header, "PatientName"))


def header_of(data: bytes) -> Dataset:
    """Return the DICOM header, which is empty for any other file. Call it, and read it, under `silence`."""
    if sniffing.film_format(data) == "DICOM":
        with suppress(Exception):  # The decoder will name the damage.
            return parse_header(data)
    return Dataset()
