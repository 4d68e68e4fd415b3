"""What a file says of its patient and study, even if its picture is damaged or it holds none."""

from contextlib import suppress

from pydicom.dataset import Dataset

from classifier.imaging import sniffing
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_facts
from classifier.imaging.dicom.parsing import parse_header
from classifier.imaging.radiograph import Facts
from classifier.imaging.silence import silence


def facts_of(data: bytes) -> Facts:
    with silence:
        return read_facts(header_of(data))


def patient_name(data: bytes) -> str:
    """Only for finding a name in order to erase it. It is never stored."""
    with silence:
        return tags.text(header_of(data), "PatientName")


def header_of(data: bytes) -> Dataset:
    """Empty unless it is DICOM. Read it under `silence`."""
    if sniffing.film_format(data) == "DICOM":
        with suppress(Exception):  # The decoder will name the damage.
            return parse_header(data)
    return Dataset()
