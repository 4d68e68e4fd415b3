from django.db import models

from classifier.models.fields import KeyedForeignKey

FACT_LENGTH = 128
UID_LENGTH = 64
HELD_OUT_ONE_IN = 5


class Patient(models.Model):
    """One person. Their hospital patient ids are stored on their cases, and are erased with those cases."""

    # The pseudonym is made from this key. Its remainder modulo `HELD_OUT_ONE_IN` decides whether the patient
    # is held out of local training.
    key = models.BigIntegerField(primary_key=True)

    def __str__(self) -> str:
        return pseudonym(self.key)


def pseudonym(key: int) -> str:
    return f"P{key:015X}"


class Study(models.Model):
    """One patient's images from one examination."""

    patient = KeyedForeignKey(Patient, models.CASCADE, related_name="studies")
    uid = models.CharField(max_length=UID_LENGTH, blank=True, db_index=True)
    accession = models.CharField(max_length=FACT_LENGTH, blank=True)

    patient_key: int

    class Meta:
        constraints = [models.UniqueConstraint(fields=["patient", "uid", "accession"], name="one_study")]

    def __str__(self) -> str:
        return f"Study {self.pk}"
