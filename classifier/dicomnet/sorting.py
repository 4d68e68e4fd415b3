"""Decides from its header whether to keep, drop or refuse an object that a PACS has sent."""

from dataclasses import dataclass

from pydicom import uid
from pydicom.dataset import Dataset

from classifier.dicomnet.tables import FILM_CLASSES
from classifier.imaging import sniffing
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.hold_reasons import why_no_chest_radiograph
from classifier.imaging.headers import header_of
from classifier.imaging.limits import Limits, TooLarge
from classifier.imaging.silence import silence

OTHER_CLASS = "This kind of DICOM object is not a radiograph."
NOT_DICOM = "This is not a DICOM object, or its header is damaged."
CUT_SHORT = "The DICOM object holds no image, or is cut short."
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"
_TRAILER_BYTES = 1 << 20


@dataclass(frozen=True)
class Sorted:
    sop_class: str
    sop_uid: str
    study_uid: str
    series_uid: str
    dropped: str
    """Why the object is clearly not a chest X-ray, or an empty string."""
    refused: str
    """Why the object cannot be accepted although it may be a chest X-ray, or an empty string."""


def sort(data: bytes, size: int, limits: Limits) -> Sorted:
    """Read a received object's UIDs and decide whether to drop or refuse it.

    If `size` exceeds the limit, `data` may be only the start of the object.
    """
    with silence:
        header = header_of(data)
        names = ("SOPClass", "SOPInstance", "StudyInstance", "SeriesInstance")
        uids = [tags.text(header, f"{name}UID")[:64] for name in names]
        dropped = header and (
            sniffing.dicom_without_film(data)
            or why_no_chest_radiograph(header)
            or (OTHER_CLASS if uids[0] and uids[0] not in FILM_CLASSES and "Rows" not in header else "")
        )
        refused = "" if dropped else _refusal(header, data, size, limits)
    return Sorted(uids[0], uids[1], uids[2], uids[3], dropped or "", refused)


def _refusal(header: Dataset, data: bytes, size: int, limits: Limits) -> str:
    try:
        limits.check_film_bytes(size)
    except TooLarge as error:
        return str(error)
    if not header:
        return NOT_DICOM
    uncompressed = tags.number(header, "Rows", 0) * tags.number(header, "Columns", 0)
    uncompressed *= tags.number(header, "BitsAllocated", 8) / 8
    is_compressed = (
        _END_OF_FRAGMENTS in data[-_TRAILER_BYTES:]
        or header.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian
    )
    return "" if uncompressed and (size > uncompressed or is_compressed) else CUT_SHORT
