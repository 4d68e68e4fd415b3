"""A model's result for export, and the code shared by its structured report and its secondary capture."""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from uuid import UUID, uuid5

from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from classifier.dicomnet.tables import MAKER
from classifier.imaging.dicom import tags

_DEVICES = UUID("5f0c1a52-6f0e-4c53-9d55-0b6b1f1f3c7e")
# These tags are copied unchanged, so that a PACS can match them with the original image's.
_REQUIRED = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_OPTIONAL = (
    *("SpecificCharacterSet", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence"),
    *("IssuerOfAccessionNumberSequence", "StudyDescription"),
)
# The valid format of each of these tags. An invalid value is left empty, because a PACS may reject the result
# because of it.
_FORMS = {
    "PatientBirthDate": r"(1[89]|2\d)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "StudyDate": r"(1[89]|2\d)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
    "PatientSex": "[MFO]",
}
_UIDS = {
    "StudyInstanceUID": "Study Instance UID",
    "SOPClassUID": "SOP Class UID",
    "SOPInstanceUID": "SOP Instance UID",
}
LONGEST_UID = 64


@dataclass(frozen=True)
class Result:
    case: UUID
    original: UUID
    """The ID of the uploaded file whose DICOM header the result uses. Each file's result has its own UIDs."""
    label: str
    wording: str
    probabilities: Mapping[str, float]
    explanation: str
    """Text that explains which thresholds led from the probabilities to the label. It may be empty."""
    doubt: str
    model: str
    model_checksum: str
    scored_at: datetime

    def uid(self, of: str) -> str:
        """Return a UID that is the same on every retry and download, so that a PACS keeps one copy."""
        return f"2.25.{uuid5(self.original, f'{self.model_checksum} {of}').int}"

    @property
    def device_uid(self) -> str:
        return f"2.25.{uuid5(_DEVICES, self.model_checksum).int}"

    @property
    def model_name(self) -> str:
        """Return the model's name in ASCII, which is valid in every DICOM character set."""
        return self.model.encode("ascii", "replace").decode()[:64]


def why_no_result(header: Dataset) -> str:
    """Return why no result can refer to this image, or an empty string if one can."""
    for keyword, name in _UIDS.items():
        value = tags.text(header, keyword)
        if len(value) > LONGEST_UID:
            return f"The image's {name} is over {LONGEST_UID} characters long, so no result can refer to it."
        if not re.fullmatch(r"[\d.]+", value):
            return f"The image has no valid {name}, so no DICOM result can refer to it."
    return ""


def source_of(header: Dataset, result: Result) -> Dataset:
    """Return a minimal dataset for the source image, as highdicom requires.

    The patient and study tags are left empty, and `finished` adds them to the result later.
    """
    source = Dataset()
    for keyword in (*_REQUIRED, *_FORMS):
        setattr(source, keyword, None)
    for keyword in _UIDS:
        setattr(source, keyword, tags.text(header, keyword))
    series = tags.text(header, "SeriesInstanceUID")
    source.SeriesInstanceUID = series if 0 < len(series) <= LONGEST_UID else result.uid("source series")
    return source


def common_arguments(result: Result, kind: str, series_number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": result.uid(f"{kind} series"),
        "sop_instance_uid": result.uid(kind),
        "series_number": series_number,
        "instance_number": 1,
        "manufacturer": MAKER,
        "manufacturer_model_name": result.model_name,
        "series_description": f"{MAKER} {description} (research only)",
    }


def _copy(header: Dataset, dataset: Dataset, keyword: str) -> None:
    """Copy a tag, keeping text as raw bytes in case the header declares the wrong character set."""
    element = header.get_item(keyword)
    if isinstance(element, RawDataElement) and element.value and dictionary_VR(keyword) in ("PN", "LO", "SH"):
        dataset.add_new(keyword, dictionary_VR(keyword), element.value.rstrip(b"\0 "))
    elif tags.value(header, keyword):
        dataset[keyword] = deepcopy(header[keyword])


def _exists(keyword: str, value: str) -> bool:
    """Return False for a date that is not in the calendar, such as 31 February."""
    try:
        return not keyword.endswith("Date") or bool(date.fromisoformat(value))
    except ValueError:
        return False


def finished(dataset: Dataset, header: Dataset, result: Result) -> Dataset:
    """Add the patient, study and model tags to a result, and date it at the time of scoring."""
    for keyword in (*_REQUIRED, *_OPTIONAL):
        _copy(header, dataset, keyword)
    for keyword, form in _FORMS.items():
        value = re.sub("[-:]" if keyword == "StudyTime" else "[-./]", "", tags.text(header, keyword))
        setattr(dataset, keyword, value if re.fullmatch(form, value) and _exists(keyword, value) else None)
    for what in ("Content", "Series", "InstanceCreation"):
        setattr(dataset, f"{what}Date", f"{result.scored_at:%Y%m%d}")
        setattr(dataset, f"{what}Time", f"{result.scored_at:%H%M%S}")
    purpose, model = Dataset(), Dataset()
    purpose.CodeValue, purpose.CodingSchemeDesignator = "109102", "DCM"
    purpose.CodeMeaning = "Processing Equipment"
    model.PurposeOfReferenceCodeSequence = [purpose]
    model.Manufacturer, model.DeviceUID = MAKER, result.device_uid
    model.ManufacturerModelName = model.SoftwareVersions = dataset.SoftwareVersions = result.model_name
    dataset.ContributingEquipmentSequence = [model]
    return dataset
