from django.db import models

from classifier.models.fields import FoldedField
from classifier.models.patients import FACT_LENGTH, UID_LENGTH

# A sender can type these details to override the file's own values, and a correction can change them.
TYPED_FACTS = ("patient_id", "accession", "site")
# These details distinguish two people who have the same patient id.
DISTINGUISHING_FACTS = ("issuer", "birth_key")
# These come only from a DICOM header.
STUDY_FACTS = (
    "study_uid",
    "series_uid",
    "sop_uid",
    "study_date",
    "study_time",
    "age",
    "sex",
    "view",
    "device",
    "station",
)


class ImageFacts(models.Model):
    """The details of an image's patient and study.

    An upload stores them as they were received. A case derives them from its uploads and corrections.
    """

    patient_id = models.CharField(max_length=FACT_LENGTH, blank=True)
    accession = models.CharField(max_length=FACT_LENGTH, blank=True)
    site = models.CharField(max_length=FACT_LENGTH, blank=True)
    folded_patient_id = FoldedField(of=("patient_id",), db_index=True)
    folded_ids = FoldedField(of=("patient_id", "accession"))

    issuer = models.CharField(max_length=FACT_LENGTH, blank=True)
    # A keyed hash of the birth date.
    birth_key = models.CharField(max_length=16, blank=True)

    study_uid = models.CharField(max_length=UID_LENGTH, blank=True)
    series_uid = models.CharField(max_length=UID_LENGTH, blank=True)
    sop_uid = models.CharField(max_length=UID_LENGTH, blank=True)
    study_date = models.DateField(null=True)
    study_time = models.TimeField(null=True)
    age = models.PositiveSmallIntegerField(null=True)
    sex = models.CharField(max_length=1, blank=True)
    view = models.CharField(max_length=FACT_LENGTH, blank=True)
    device = models.CharField(max_length=FACT_LENGTH, blank=True)
    # Distinguishes devices of one make and model. It can identify a hospital, so it is never exported.
    station = models.CharField(max_length=FACT_LENGTH, blank=True, db_default="")

    class Meta:
        abstract = True


def blank(fact: str) -> str | None:
    """Return the value that this field has when the detail is unknown."""
    return None if fact in ("study_date", "study_time", "age") else ""
