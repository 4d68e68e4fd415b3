"""Small DICOM files that differ mainly in their patient and study attributes."""

import itertools

from classifier.models import Case
from tests.support import phantom, records
from tests.support.records import upload

NUMBERS = itertools.count()
TAGS = {
    "id": "PatientID",
    "issuer": "IssuerOfPatientID",
    "born": "PatientBirthDate",
    "site": "InstitutionName",
    "accession": "AccessionNumber",
    "study": "StudyInstanceUID",
    "date": "StudyDate",
    "view": "ViewPosition",
}


def dicom(**facts):
    number = next(NUMBERS)
    tags = {TAGS[fact]: value for fact, value in {"id": "P1", "date": "20210506", **facts}.items()}
    return phantom.dicom(
        phantom.marked(records.SMALL_FILM, number), SOPInstanceUID=f"2.25.{number + 1}", **tags
    )


def send(person, typed=None, **facts):
    return Case.objects.get(uuid=upload(person, dicom(**facts), **typed or {}))


def patch(person, case, **facts):
    return person.patch(f"/api/v1/cases/{case.uuid}/", facts, "application/json").json()


def beside(person, case):
    """Return the cases that are shown beside this one."""
    return [
        Case.objects.get(uuid=each["id"])
        for each in person.get(case.get_absolute_url()).context["companions"]
    ]
