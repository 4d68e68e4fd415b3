"""The allow-listed facts: the only values that leave a DICOM file's tags."""

import re
from datetime import date

from pydicom.dataset import Dataset

from classifier.imaging.dicom import tags
from classifier.imaging.radiograph import Facts

_LONGEST_TEXT = 128
# Greater ages are rare enough to identify a patient.
_OLDEST = 90
_DAYS_IN = {"D": 1, "W": 7, "M": 365.25 / 12}

_VIEWS = {
    "PA": r"P[ /.-]?A\b|POSTERO?.{0,4}ANTERIOR",
    "AP": r"A[ /.-]?P\b|ANTERO?.{0,4}POSTERIOR",
    "LL": r"LEFT LAT",
    "RL": r"RIGHT LAT",
    "LATERAL": r"LATERAL",
}


def read_facts(dataset: Dataset) -> Facts:
    maker, model = tags.text(dataset, "Manufacturer"), tags.text(dataset, "ManufacturerModelName")
    study_date = (
        _date(dataset, "StudyDate") or _date(dataset, "AcquisitionDate") or _date(dataset, "ContentDate")
    )
    sex = tags.text(dataset, "PatientSex").upper()
    return Facts(
        patient_id=_short(tags.text(dataset, "PatientID")),
        accession=_short(tags.text(dataset, "AccessionNumber")),
        study_date=study_date,
        age=_age(dataset, study_date),
        sex=sex[0] if sex in ("F", "M", "O", "FEMALE", "MALE", "OTHER") else "",
        view=read_view(dataset),
        device=_short(model if model.upper().startswith(maker.upper()) else f"{maker} {model}"),
        site=_short(tags.text(dataset, "InstitutionName")),
    )


def read_view(dataset: Dataset) -> str:
    position = tags.text(dataset, "ViewPosition").upper()
    stated = position or tags.text(tags.item(dataset, "ViewCodeSequence"), "CodeMeaning").upper()
    known = next((view for view, words in _VIEWS.items() if re.match(words, stated)), "")
    return known or (position if re.fullmatch(r"[A-Z0-9_ ]{1,16}", position) else "")


def _short(text: str) -> str:
    return text[:_LONGEST_TEXT].strip()


def _date(dataset: Dataset, keyword: str) -> date | None:
    parts = re.fullmatch(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)", tags.text(dataset, keyword))
    try:
        found = date(*map(int, parts.groups())) if parts else None
    except ValueError:
        return None
    # Anonymisers write 00010101 or 18581117 for "no date".
    return found if found and found.year >= 1880 else None


def _age(dataset: Dataset, study_date: date | None) -> int | None:
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", tags.text(dataset, "PatientAge").upper())
    if stated and stated[2] in _DAYS_IN:
        return int(int(stated[1]) * _DAYS_IN[stated[2]] / 365.25)
    # 000Y is an anonymiser's blank: an infant's age is given in days, weeks or months.
    if stated and int(stated[1]):
        return min(int(stated[1]), _OLDEST)
    born = _date(dataset, "PatientBirthDate")
    if not born or not study_date or born > study_date:
        return None
    before_birthday = (study_date.month, study_date.day) < (born.month, born.day)
    return min(study_date.year - born.year - before_birthday, _OLDEST)
