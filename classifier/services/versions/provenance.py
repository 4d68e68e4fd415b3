"""Tracks which patients each version was trained on, using the image fingerprints in its manifest."""

from collections.abc import Collection

from classifier.models import Case, ModelVersion, TrainedFilm, TrainedPatient


def note_version(version: ModelVersion) -> None:
    fingerprints = set(version.manifest.get("fingerprints", []))
    TrainedFilm.objects.bulk_create(TrainedFilm(version=version, fingerprint=each) for each in fingerprints)
    cases = Case.objects.filter(fingerprint__in=version.trained_films.values("fingerprint"))
    keys = set(cases.values_list("patient_key", flat=True))
    if version.parent:  # The parent may have been trained on images that have since been erased.
        keys.update(version.parent.trained_patients.values_list("patient_key", flat=True))
    note_patients(version, keys)


def note_patients(version: ModelVersion, keys: Collection[int]) -> None:
    marks = (TrainedPatient(version=version, patient_key=key) for key in keys)
    TrainedPatient.objects.bulk_create(marks, ignore_conflicts=True)


def note_cases(cases: Collection[Case]) -> None:
    """Record each case's patient as a training patient of the versions that were trained on its image."""
    trained = TrainedFilm.objects.filter(fingerprint__in={case.fingerprint for case in cases})
    for version_id, fingerprint in trained.values_list("version", "fingerprint"):
        for key in {case.patient_key for case in cases if case.fingerprint == fingerprint}:
            TrainedPatient.objects.get_or_create(version_id=version_id, patient_key=key)


def inherit(heir: int, patient_keys: Collection[int]) -> None:
    """Record that `heir` was used to train the same versions as these patients, after a merge or a split."""
    versions = TrainedPatient.objects.filter(patient_key__in=patient_keys).values_list("version", flat=True)
    marks = [TrainedPatient(version_id=version, patient_key=heir) for version in set(versions)]
    TrainedPatient.objects.bulk_create(marks, ignore_conflicts=True)
