"""Reads the patient and study details that may be copied out of a DICOM file. No other tags are copied."""

import re
from datetime import UTC, date, datetime, time

from pydicom.dataset import Dataset

from classifier.identifiers import identifier
from classifier.imaging.dicom import tags
from classifier.imaging.radiograph import Facts

_LONGEST_TEXT = 128
# Ages are capped at this, because greater ages are rare enough to identify a patient.
_OLDEST = 90
_OLDEST_BELIEVED = 120
# Earlier dates are ignored, because anonymisers and databases use the first day of their calendar (in 1858,
# 1899, 1900, 1901 or 1970) to mean "no date".
_FIRST_BIRTH = date(1901, 1, 2)
_FIRST_STUDY = date(1970, 1, 2)
_DAYS_IN = {"D": 1, "W": 7, "M": 365.25 / 12}

_VIEWS = {
    "OBLIQUE": r".*OBLIQ",
    "PA": r"P[ /.-]?A\b|POSTERO?.{0,4}ANTERIOR",
    "AP": r"A[ /.-]?P\b|ANTERO?.{0,4}POSTERIOR",
    "LL": r"LEFT LAT",
    "RL": r"RIGHT LAT",
    "LATERAL": r"LATERAL",
}


def read_facts(dataset: Dataset) -> Facts:
    maker, model = tags.text(dataset, "Manufacturer"), tags.text(dataset, "ManufacturerModelName")
    dates = (
        _date(dataset, keyword, _FIRST_STUDY) for keyword in ("StudyDate", "AcquisitionDate", "ContentDate")
    )
    taken = next(filter(None, dates), None)
    born = _date(dataset, "PatientBirthDate", _FIRST_BIRTH)
    # A birth date on or after the study date is assumed to come from an anonymiser. A real newborn's X-ray
    # gives the age in days instead.
    born = None if born and taken and born >= taken else born
    # A date that an anonymiser has shifted into the future still gives the age, but is not used as the study
    # date.
    study_date = taken if taken and taken.year <= datetime.now(UTC).year + 1 else None
    sex = tags.text(dataset, "PatientSex").upper()
    return Facts(
        patient_id=_identifier(dataset, "PatientID"),
        accession=_identifier(dataset, "AccessionNumber"),
        study_date=study_date,
        age=_age(dataset, born, taken),
        sex=sex[0] if sex in ("F", "M", "O", "FEMALE", "MALE", "OTHER") else "",
        view=read_view(dataset),
        device=_short(model if model.upper().startswith(maker.upper()) else f"{maker} {model}"),
        station=_station(dataset),
        site=_short(tags.text(dataset, "InstitutionName")),
        issuer=_identifier(dataset, "IssuerOfPatientID"),
        study_time=_time(dataset) if study_date else None,
        study_uid=_uid(dataset, "StudyInstanceUID"),
        series_uid=_uid(dataset, "SeriesInstanceUID"),
        sop_uid=_uid(dataset, "SOPInstanceUID"),
        description=_short(tags.text(dataset, "StudyDescription")),
        birth_date=born,
    )


def read_view(dataset: Dataset) -> str:
    position = tags.text(dataset, "ViewPosition").upper()
    stated = position or tags.text(tags.item(dataset, "ViewCodeSequence"), "CodeMeaning").upper()
    known = next((view for view, words in _VIEWS.items() if re.match(words, stated)), "")
    return known or (position if re.fullmatch(r"[A-Z0-9_ ]{1,16}", position) else "")


def _station(dataset: Dataset) -> str:
    """Identify the individual device by its station name and serial number.

    Both are needed because manufacturers ship many devices with the same default station name.
    """
    name, serial = (_identifier(dataset, keyword) for keyword in ("StationName", "DeviceSerialNumber"))
    return _short(", ".join(filter(None, [name, serial and f"serial {serial}"])))


def _short(text: str) -> str:
    return text[:_LONGEST_TEXT].strip()


def _identifier(dataset: Dataset, keyword: str) -> str:
    return identifier(_short(tags.text(dataset, keyword)))


def _uid(dataset: Dataset, keyword: str) -> str:
    text = tags.text(dataset, keyword)
    return text if re.fullmatch(r"[\d.]{1,64}", text) and identifier(text) else ""


def _date(dataset: Dataset, keyword: str, earliest: date) -> date | None:
    parts = re.fullmatch(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)", tags.text(dataset, keyword))
    try:
        found = date(*map(int, parts.groups())) if parts else None
    except ValueError:
        return None
    return found if found and found >= earliest and found.year < date.max.year else None


def _time(dataset: Dataset) -> time | None:
    parts = re.match(r"([01]\d|2[0-3]):?([0-5]\d):?([0-5]\d)?", tags.text(dataset, "StudyTime"))
    return time(int(parts[1]), int(parts[2]), int(parts[3] or 0)) if parts else None


def _age(dataset: Dataset, born: date | None, taken: date | None) -> int | None:
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", tags.text(dataset, "PatientAge").upper())
    if stated and stated[2] in _DAYS_IN:
        return int(int(stated[1]) * _DAYS_IN[stated[2]] / 365.25)
    # Anonymisers write 000Y for an unknown age. A real infant's age is given in days, weeks or months.
    if stated and int(stated[1]):
        years = int(stated[1])
    elif born and taken:
        years = taken.year - born.year - ((taken.month, taken.day) < (born.month, born.day))
    else:
        return None
    return min(years, _OLDEST) if years < _OLDEST_BELIEVED else None
