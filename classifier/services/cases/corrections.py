"""Putting a case's patient id, accession or site right, and merging patients."""

from collections.abc import Mapping

from classifier.identifiers import identifier
from classifier.models import Action, Case, User
from classifier.services.cases import copies, patients
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh


def may_overwrite(user: User, case: Case) -> bool:
    """A later sender of the same film corrects only what they themselves see."""
    return user.is_reviewer or case.uploads.values_list("user", flat=True).first() == user.pk


@case_lock()
def correct(user: User, case: Case, facts: Mapping[str, str]) -> Case:
    """`facts` has any of `TYPED_FACTS`. Returns the case, which may now have been joined to its twin."""
    case = fresh(case)
    facts = {fact: value if fact == "site" else identifier(value) for fact, value in facts.items()}
    overwrites = may_overwrite(user, case)
    changed = {
        fact: value
        for fact, value in facts.items()
        if value != getattr(case, fact) and (overwrites or not getattr(case, fact))
    }
    named = set(changed)
    for upload in case.uploads.all():
        for fact, value in facts.items():
            # A reviewer's correction reaches everyone who had the wrong value.
            was_wrong = user.is_reviewer and getattr(upload, fact) == getattr(case, fact)
            if (upload.user_id == user.pk or was_wrong) and getattr(upload, fact) != value:
                setattr(upload, fact, value)
                named.add(fact)
        upload.reason = "" if upload.user_id == user.pk else upload.reason
        upload.save()
    if named:
        audit.record(
            user, Action.CORRECTED, case, ", ".join(copies.FACT_NAMES[fact] for fact in sorted(named))
        )
    return set_facts(case, changed)


def set_facts(case: Case, changed: Mapping[str, str]) -> Case:
    """Under the lock."""
    if not changed:
        return case
    if "patient_id" in changed:
        case.issuer = case.birth_key = ""
    for fact, value in changed.items():
        setattr(case, fact, value)
    patients.place(case, renamed="patient_id" in changed)
    return copies.join_twins(case)


@case_lock()
def merge_patients(user: User, case: Case, other: Case) -> None:
    pair = [fresh(case).patient_key, fresh(other).patient_key]
    if pair[0] == pair[1]:
        raise Refusal("These two cases are one patient's already.")
    for theirs in Case.objects.filter(patient=patients.merge(pair, user)):
        copies.join_twins(fresh(theirs))
