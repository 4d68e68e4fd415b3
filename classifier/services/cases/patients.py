"""Keeps the `Patient` and `Study` rows consistent with the cases. Callers must hold the case lock."""

import secrets
from collections.abc import Collection, Iterable, Sequence

from django.db.models import Min
from more_itertools import chunked, first

from classifier.identifiers import fold, identifier
from classifier.models import Case, Correction, Patient, Study, TrainedPatient
from classifier.models.patients import HELD_OUT_ONE_IN
from classifier.services.cases import grouping
from classifier.services.shared import keys
from classifier.services.versions import provenance

KEY_BITS = 56
KEYS_A_QUERY = 5000
# A stand-in primary key for a case that has not been saved. It sorts after every real key.
UNSAVED = 2**63
_READ = (
    *("patient", "patient_unclear", "patient_id", "issuer", "birth_key", "site"),
    *("study_uid", "sex", "age", "study_date"),
)


def place(cases: Sequence[Case], decision: Correction | None = None, leaving: Collection[int] = ()) -> None:
    """Assign these cases to a patient and a study and save them, moving any other cases that are affected.

    `decision` is the merge or split that applies to a case that has not been saved yet. When a patient is
    divided, the cases in `leaving` and those whose id has changed get a new pseudonym, and the other cases
    keep the old one.
    """
    given = {case.pk or UNSAVED: case for case in cases}
    stored = Case.objects.only(*_READ).in_bulk([case.pk for case in cases if case.pk])
    if (
        len(cases) == 1
        and not (decision or leaving)
        and (key := _plain_patient(cases[0], stored.get(cases[0].pk))) is not None
    ):
        _file(cases[0], key, is_unclear=False)
        if stored:
            prune([key])
    else:
        _group(given, stored, decision, leaving)


def _plain_patient(case: Case, stored: Case | None) -> int | None:
    """Return the key of the existing patient who plainly matches the case, or None if regrouping is needed.

    This shortcut avoids reading all of the patient's cases when the case adds no new details.
    """
    if not identifier(case.patient_id) or (stored and _image(0, stored, None) != _image(0, case, None)):
        return None
    under_id = Case.objects.filter(folded_patient_id=fold(case.patient_id))
    alike = under_id.filter(
        issuer=case.issuer, birth_key=case.birth_key, site=case.site, patient_unclear=False
    )
    key = next(iter(alike.values_list("patient", flat=True)[:1]), None)
    return None if key is None or under_id.exclude(patient=key).exists() else key


def _group(
    given: dict[int, Case], stored: dict[int, Case], decision: Correction | None, leaving: Collection[int]
) -> None:
    renamed = {pk for pk, row in stored.items() if fold(row.patient_id) != fold(given[pk].patient_id)}
    rows, decisions = _related(
        [*stored.values(), *given.values()], {UNSAVED: decision.pk} if decision else {}
    )
    rows |= given
    people = grouping.people_in(_image(pk, row, decisions.get(pk)) for pk, row in rows.items())
    former = {pk: row.patient_key for pk, row in rows.items() if pk != UNSAVED}

    # Each existing pseudonym stays with the person who has its oldest case.
    seniority = sorted(former, key=lambda pk: (pk in leaving or pk in renamed, pk))
    rank = {pk: at for at, pk in enumerate(seniority)}
    keeper = {former[pk]: pk for pk in reversed(seniority)}
    heirs: dict[int, int] = {}
    for person in people:
        members = sorted((image.key for image in person.images), key=lambda pk: rank.get(pk, UNSAVED))
        kept = [former[pk] for pk in members if pk in former and keeper[former[pk]] == pk]
        if not renamed.isdisjoint(members):
            kept = [key for key in kept if not _has_other_cases(key, rows)]
        key = _choose(kept) if kept else _new_key(rows[members[0]])
        for pk in members:
            if pk in given or (former[pk], rows[pk].patient_unclear) != (key, person.is_unclear):
                _file(given.get(pk) or Case.objects.get(pk=pk), key, person.is_unclear)
                if pk in former:
                    heirs[former[pk]] = key if former[pk] in kept else heirs.get(former[pk], key)
    for key, heir in heirs.items():
        prune([key], heir)


def _image(key: int, case: Case, decision: int | None) -> grouping.Image:
    return grouping.Image(
        key=key,
        patient_id=fold(case.patient_id),
        issuer=fold(case.issuer),
        birth=case.birth_key,
        site=fold(case.site),
        study_uid=case.study_uid,
        demographics=(case.sex or None, case.age, case.study_date),
        decision=decision,
    )


def _related(start: Iterable[Case], decisions: dict[int, int]) -> tuple[dict[int, Case], dict[int, int]]:
    """Return all cases that could share a patient with these, and the merge or split of each."""
    links = Correction.uploads.through.objects.filter(correction__kind__in=Correction.GROUPING_KINDS)
    rows: dict[int, Case] = {}
    asked: set[tuple[tuple[str, object], ...]] = set()
    found = list(start)
    while found:
        new = {row.pk: row for row in found if row.pk and row.pk not in rows}
        rows |= new
        for chunk in chunked(new, KEYS_A_QUERY):
            theirs = links.filter(upload__case__in=chunk).order_by("correction_id")
            decisions |= dict(theirs.values_list("upload__case", "correction"))
        wanted: set[tuple[tuple[str, object], ...]] = {
            (("uploads__corrections", each),) for each in decisions.values()
        }
        for row in found:
            # Release 0.1.0 stored placeholders as patient ids. Cases that share a placeholder are not
            # related.
            if identifier(row.patient_id):
                wanted.add((("folded_patient_id", fold(row.patient_id)),))
            elif row.study_uid:
                wanted.add((("folded_patient_id", ""), ("study__uid", row.study_uid)))
        found = [
            row for lookups in wanted - asked for row in Case.objects.filter(**dict(lookups)).only(*_READ)
        ]
        asked |= wanted
    return rows, decisions


def _has_other_cases(key: int, known: Collection[int]) -> bool:
    return any(
        pk not in known for pk in Case.objects.filter(patient=key).values_list("pk", flat=True).iterator()
    )


def _choose(patient_keys: Sequence[int]) -> int:
    """Choose which patient key survives a merge: the first that a model was trained on, or else the first.

    A patient who has been used for training must not move into the held-out set.
    """
    if len(patient_keys) == 1:
        return patient_keys[0]
    trained = TrainedPatient.objects.filter(patient_key__in=patient_keys).values_list(
        "patient_key", flat=True
    )
    return first((each for each in patient_keys if each in set(trained)), patient_keys[0])


def _new_key(case: Case) -> int:
    """Create a patient for a case, and return the new key.

    A patient who is split off from another is in the held-out set only if the original patient is.
    """
    if case.pk:
        key = secrets.randbits(KEY_BITS) * HELD_OUT_ONE_IN + case.patient_key % HELD_OUT_ONE_IN
        provenance.inherit(key, [case.patient_key])
    else:
        # The key is derived from the id, so a patient who is erased and uploaded again keeps the same
        # held-out status.
        key = keys.patient_key(
            *([case.site.casefold(), case.patient_id] if case.patient_id else [case.sha256])
        )
        if Patient.objects.filter(pk=key).exists():
            key = secrets.randbits(KEY_BITS)
    return Patient.objects.create(pk=key).pk


def _file(case: Case, key: int, is_unclear: bool) -> None:
    case.patient_key, case.patient_unclear = key, is_unclear
    case.study = _study_of(case)
    case.save()
    if case.fingerprint:
        provenance.note_cases([case])


def _study_of(case: Case) -> Study | None:
    if not (case.study_uid or case.accession):
        return None
    studies = Study.objects.filter(patient=case.patient_key).order_by("pk")
    if case.study_uid and (study := studies.filter(uid=case.study_uid).first()):
        is_outdated = study.accession != case.accession and not (
            study.cases.filter(accession=study.accession).exclude(accession="").exclude(pk=case.pk).exists()
        )
        if is_outdated and not studies.filter(uid=study.uid, accession=case.accession).exists():
            study.accession = case.accession
            study.save()
        return study
    by_accession = studies.filter(accession=case.accession).exclude(accession="")
    study = (by_accession.filter(uid="") if case.study_uid else by_accession).first()
    study = study or Study(patient_key=case.patient_key, accession=case.accession)
    study.uid = study.uid or case.study_uid
    study.save()
    return study


def has_namesakes(case: Case) -> bool:
    """Return whether a different patient has the same patient id. This does not need the case lock."""
    under_id = Case.objects.filter(folded_patient_id=fold(case.patient_id))
    return bool(case.patient_id) and under_id.exclude(patient=case.patient_key).exists()


def regroup(removed: Sequence[Case]) -> None:
    """Regroup into patients the remaining cases that shared a patient id with these deleted cases."""
    prune(case.patient_key for case in removed)
    ids = {fold(case.patient_id) for case in removed if identifier(case.patient_id)}
    namesakes = Case.objects.filter(folded_patient_id__in=ids).values("folded_patient_id")
    for each in namesakes.annotate(oldest=Min("pk")).order_by():
        _group(oldest := Case.objects.in_bulk([each["oldest"]]), oldest, None, ())


def prune(patient_keys: Iterable[int], heir: int | None = None) -> None:
    """Delete these patients' studies that have no case, and the patients who have none."""
    patient_keys = set(patient_keys)
    Study.objects.filter(patient__in=patient_keys, cases=None).delete()
    if empty := list(Patient.objects.filter(pk__in=patient_keys, cases=None).values_list("pk", flat=True)):
        if heir is not None:
            provenance.inherit(heir, empty)
        Patient.objects.filter(pk__in=empty).delete()
