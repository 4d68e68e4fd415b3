"""Whose a film is. docs/user-guide.md states the rules; all that writes here needs the case lock."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from classifier.identifiers import identifier
from classifier.imaging.radiograph import Facts
from classifier.models import Action, Case, CaseQuerySet, Patient, Study, TrainedPatient, User
from classifier.models.patients import HELD_OUT_ONE_IN
from classifier.services.shared import audit, keys
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh
from classifier.services.versions import provenance

FILE_FACTS = (
    "study_date",
    "study_time",
    "age",
    "sex",
    "view",
    "device",
    "study_uid",
    "series_uid",
    "sop_uid",
)
KEY_BITS = 56


def take_facts(case: Case, facts: Facts) -> None:
    """Gives the case what its file says. A patient id, accession or site that it has already stays."""
    for fact in FILE_FACTS:
        setattr(case, fact, getattr(facts, fact))
    case.patient_id = identifier(case.patient_id) or facts.patient_id
    case.accession = identifier(case.accession) or facts.accession
    case.site = case.site or facts.site
    # They vouch for the file's own id, and not for one that was typed over it.
    if case.patient_id == facts.patient_id:
        case.issuer, case.birth_key = facts.issuer, keys.key_of(facts.birth_date)
    case.date = case.study_date or case.upload_date
    case.identified = True


def stored_facts(case: Case) -> Facts:
    """For a case whose original is lost."""
    return Facts(**{fact: getattr(case, fact) for fact in FILE_FACTS})


def identify(case: Case, facts: Facts) -> None:
    """For a case from release 0.1.0, which kept fewer facts and took placeholders for ids."""
    patient_id = case.patient_id
    take_facts(case, facts)
    place(case, renamed=case.patient_id != patient_id)
    for upload in case.uploads.filter(sha256=case.sha256):
        upload.patient_id = identifier(upload.patient_id) or facts.patient_id
        upload.accession = identifier(upload.accession) or facts.accession
        upload.site, upload.tagged_id_key = upload.site or facts.site, keys.key_of(facts.patient_id)
        upload.save()


@dataclass
class _Known:
    """What one patient's films under one id say."""

    issuers: set[str] = field(default_factory=set)
    births: set[str] = field(default_factory=set)
    sites: set[str] = field(default_factory=set)
    films: set[tuple[str, str, str]] = field(default_factory=set)

    def add(self, issuer: str, birth_key: str, site: str) -> None:
        self.issuers |= {issuer.casefold()} - {""}
        self.births |= {birth_key} - {""}
        self.sites.add(site.casefold())
        self.films.add((issuer, birth_key, site))

    def vouches_for(self, case: Case) -> bool | None:
        """None if neither an issuer nor a birth date can be compared."""
        if case.issuer and self.issuers:
            return case.issuer.casefold() in self.issuers
        if case.birth_key and self.births:
            return case.birth_key in self.births
        return None

    def fits(self, case: Case) -> bool:
        vouched = self.vouches_for(case)
        return case.site.casefold() in self.sites if vouched is None else vouched


def _known_under_id(case: Case) -> dict[int, _Known]:
    """By patient, the one with the oldest film first."""
    known: defaultdict[int, _Known] = defaultdict(_Known)
    others = Case.objects.filter(patient_id=case.patient_id).exclude(pk=case.pk).order_by("pk")
    for key, issuer, birth_key, site in others.values_list("patient", "issuer", "birth_key", "site"):
        known[key].add(issuer, birth_key, site)
    return known


def _matching_patient(case: Case) -> int | None:
    if not case.patient_id:
        # Two views of one study are one patient's, unless an anonymiser gave its UID to strangers.
        alike = {fact: getattr(case, fact) for fact in ("study_uid", "birth_key", "sex", "age", "study_date")}
        views = Case.objects.filter(patient_id="", study__uid=case.study_uid, **alike).exclude(pk=case.pk)
        return views.values_list("patient", flat=True).first() if case.study_uid else None
    fitting = {key: known for key, known in _known_under_id(case).items() if known.fits(case)}
    if len(fitting) < 2:
        return next(iter(fitting), None)
    issuers = {each for known in fitting.values() for each in known.issuers}
    births = {each for known in fitting.values() for each in known.births}
    if len(issuers) < 2 and len(births) < 2 and not Patient.objects.filter(pk__in=fitting, kept_apart=True):
        return merge(list(fitting), None)  # This film shows them to be one person.
    film = (case.issuer, case.birth_key, case.site)
    choices = (
        [key for key in fitting if key == case.patient_key],
        [key for key, known in fitting.items() if film in known.films],
        [key for key, known in fitting.items() if known.vouches_for(case)],
    )
    return next((choice[0] for choice in choices if choice), None)


def place(case: Case, renamed: bool = False) -> None:
    """Saves the case with its patient and study. `renamed` says that its patient id has just changed."""
    was: int | None = case.patient_key
    key = _matching_patient(case)
    if was is not None and not Patient.objects.filter(pk=was).exists():
        was = key  # Its patient has just been merged into that one.
    if key is None and was is not None:
        others = Case.objects.filter(patient=was).exclude(pk=case.pk)
        contradicting = others.filter(patient_id=case.patient_id).exclude(patient_id="")
        key = _split_off(was) if (others if renamed else contradicting).exists() else was
    case.patient_key = _new_patient(case) if key is None else key
    case.study = _study_of(case)
    case.save()
    provenance.note_case(case)
    if was is not None:
        prune([was, case.patient_key], heir=case.patient_key)


def _new_patient(case: Case) -> int:
    """The key follows from the id, so that a patient who is erased and sent again keeps their lot."""
    key = keys.patient_key(*([case.site.casefold(), case.patient_id] if case.patient_id else [case.sha256]))
    if Patient.objects.filter(pk=key).exists():
        key = secrets.randbits(KEY_BITS)
    return Patient.objects.create(pk=key).pk


def _split_off(key: int) -> int:
    """A new patient, who is held out or has been trained on if the one whom they leave is or has."""
    new = Patient.objects.create(pk=secrets.randbits(KEY_BITS) * HELD_OUT_ONE_IN + key % HELD_OUT_ONE_IN)
    provenance.inherit(new.pk, [key])
    return new.pk


def _study_of(case: Case) -> Study | None:
    studies = Study.objects.filter(patient=case.patient_key).order_by("pk")
    if case.study_uid and (study := studies.filter(uid=case.study_uid).first()):
        return study
    by_accession = studies.filter(accession=case.accession).exclude(accession="")
    if study := (by_accession.filter(uid="") if case.study_uid else by_accession).first():
        study.uid = study.uid or case.study_uid
    elif case.study_uid or case.accession:
        study = Study(patient_key=case.patient_key, uid=case.study_uid, accession=case.accession)
    else:
        return None
    study.save()
    return study


def prune(patient_keys: Iterable[int], heir: int | None = None) -> None:
    """Deletes these patients' studies that have no case, and those of them who have none."""
    patient_keys = set(patient_keys)
    Study.objects.filter(patient__in=patient_keys, cases=None).delete()
    if empty := list(Patient.objects.filter(pk__in=patient_keys, cases=None).values_list("pk", flat=True)):
        if heir is not None:
            provenance.inherit(heir, empty)
        Patient.objects.filter(pk__in=empty).delete()


def _move(cases: Sequence[Case], key: int) -> None:
    left = {case.patient_key for case in cases}
    for case in cases:
        case.patient_key = key
        case.study = _study_of(case)
        case.save(update_fields=["patient", "study"])
    prune(left, heir=key)


def merge(patient_keys: Sequence[int], user: User | None) -> int:
    """The first one's pseudonym stays, unless only another has been trained on: that cannot be held out."""
    trained = set(
        TrainedPatient.objects.filter(patient_key__in=patient_keys).values_list("patient_key", flat=True)
    )
    key = next((each for each in patient_keys if each in trained), patient_keys[0])
    if Patient.objects.filter(pk__in=patient_keys, kept_apart=True).exists():
        Patient.objects.filter(pk=key).update(kept_apart=True)
    moved = list(Case.objects.filter(patient__in=patient_keys).exclude(patient=key).order_by("pk"))
    _move(moved, key)
    audit.record_each(user, Action.MERGED, moved)
    return key


@case_lock()
def split(user: User, case: Case, leaving: CaseQuerySet) -> None:
    """Makes some of the cases of this case's patient another patient's."""
    key = fresh(case).patient_key
    theirs = Case.objects.filter(patient=key)
    moved = list(theirs.filter(pk__in=leaving.values("pk")).order_by("pk"))
    if not 0 < len(moved) == leaving.count() < theirs.count():
        raise Refusal("Choose some of this patient's cases, and not all of them.")
    _move(moved, new := _split_off(key))
    Patient.objects.filter(pk__in=[key, new]).update(kept_apart=True)
    audit.record_each(user, Action.SPLIT, moved)
