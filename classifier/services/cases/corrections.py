"""Users' decisions about which patient a case belongs to: corrections, resolved conflicts, merges and splits.

Each decision is stored as a `Correction` on the uploads that it concerns. The details of the affected cases
are then recomputed from their uploads and corrections.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from classifier.identifiers import identifier, same
from classifier.models import Action, Case, CaseQuerySet, Correction, Upload, User
from classifier.models.facts import DISTINGUISHING_FACTS
from classifier.services.cases import copies, filing
from classifier.services.cases.identity import Identity
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

Kind = Correction.Kind
Link = Correction.uploads.through


def study_mates(case: Case) -> list[Case]:
    """Return the other cases in this case's study, to which a correction of this case also applies.

    They have the same Study Instance UID and patient id. Images without a UID count as one study only if the
    same user uploaded them, because an accession number is as easy to mistype as a patient id.
    """
    if not case.study_id:
        return []
    in_study = Case.objects.filter(study=case.study_id, study_uid=case.study_uid).exclude(pk=case.pk)
    mates = [each for each in in_study.order_by("pk") if same(each.patient_id, case.patient_id)]
    return [each for each in mates if case.study_uid or _first_sender(each) == _first_sender(case)]


def _first_sender(case: Case) -> int | None:
    return case.uploads.filter(shows_case=True).values_list("user", flat=True).first()


def _check_may_change(user: User, case: Case, facts: Iterable[str], is_mate: bool) -> None:
    """Raise `Refusal` unless the user may change these details of the case.

    A reviewer or the case's first sender may change anything. Other users with access to the case may only
    fill in details that are blank.
    """
    if user.is_reviewer or _first_sender(case) == user.pk:
        return
    is_theirs = Case.objects.accessible_to(user).filter(pk=case.pk).exists()
    if is_theirs and not any(getattr(case, fact) for fact in facts):
        return
    whose = "another image of this study" if is_mate else "this X-ray"
    raise Refusal(
        f"Nothing was changed, because someone else sent {whose} first. Ask a reviewer to correct it."
    )


@case_lock()
def correct(
    user: User,
    case: Case,
    facts: Mapping[str, str],
    whole_study: bool = True,
    seen: Mapping[str, str] | None = None,
) -> Case:
    """Change a case's patient id, accession number or site, and return the updated case.

    The change may merge the case with a duplicate of the same image, in which case the merged case is
    returned. `seen` holds the values that the user was shown. The change is refused if they are out of date.
    """
    case = fresh(case)
    if any(getattr(case, fact) != value for fact, value in (seen or {}).items()):
        raise Refusal(
            "Nothing was saved, because someone has changed these details since you opened the page. "
            "Check the current details and try again."
        )
    changed = {}
    for fact, typed in facts.items():
        value = typed.strip() if fact == "site" else identifier(typed)
        if typed.strip() and not value:
            raise Refusal(
                f"That is a placeholder, not a real {copies.FACT_NAMES[fact]}. Nothing was changed."
            )
        if value != getattr(case, fact):
            changed[fact] = value
    if not changed:
        return case
    cases = [case, *(study_mates(case) if whole_study else [])]
    for each in cases:
        _check_may_change(user, each, changed, is_mate=each != case)
    uploads = [upload for each in cases for upload in _agreeing_uploads(each)]
    if not same(changed.get("patient_id", case.patient_id), case.patient_id):
        _forget_grouping(cases)
    _record(Kind.CORRECTED, user, uploads, facts=changed, whole_study=whole_study)
    audit.record_each(
        user, Action.CORRECTED, cases, ", ".join(copies.FACT_NAMES[fact] for fact in sorted(changed))
    )
    _settle(cases)
    return fresh(case)


def _agreeing_uploads(case: Case) -> list[Upload]:
    """Return the case's uploads, except those that were overruled or whose senders may not see the case.

    If that leaves none, return all of its uploads.
    """
    identity = Identity.of(case)
    agreeing = [
        each for each in identity.uploads if each.shows_case or (each.patient_id and each in identity.sources)
    ]
    return agreeing or identity.uploads


@case_lock()
def resolve_conflict(
    user: User, case: Case, is_this_patients: bool, whole_study: bool = True, chosen_id: str | None = None
) -> Case:
    """Resolve a conflict in which the same image is filed under two patients, and return the merged case.

    If `is_this_patients` is true, the image belongs to the patient of `case`, and otherwise to the other
    patient. `chosen_id` is the patient id that the user saw when choosing. The choice is refused if that id
    has changed since.
    """
    case = fresh(case)
    if not (first := case.conflicts_with):
        raise Refusal("This conflict has been resolved already.")
    right, wrong = (case, first) if is_this_patients else (first, case)
    if chosen_id not in (None, right.patient_id):
        raise Refusal("Nothing was saved, because the patients in this conflict have changed. Choose again.")
    mates = study_mates(wrong) if whole_study else []
    uploads = [upload for each in (wrong, *mates) for upload in _agreeing_uploads(each)]
    Link.objects.filter(upload__case=wrong).delete()
    _forget_grouping(mates)
    facts = {fact: getattr(right, fact) for fact in ("patient_id", "accession", *DISTINGUISHING_FACTS)}
    _record(Kind.RESOLVED, user, uploads, facts=facts, whole_study=whole_study)
    if decision := Identity.of(right).decision:
        decision.uploads.add(*(uploads if whole_study else []))
    audit.record_each(user, Action.CORRECTED, [wrong, *mates], "Resolved a conflict")
    filing.settle([wrong, *mates])
    _settle([copies.join(user, fresh(first), fresh(case)), *mates])
    return fresh(case)


@case_lock()
def merge_patients(user: User, case: Case, other: Case) -> None:
    """Merge the patients of two cases into one patient. Each case keeps its own patient id."""
    staying, joining = (list(Case.objects.filter(patient=fresh(each).patient_key)) for each in (case, other))
    if staying[0].patient_key == joining[0].patient_key:
        raise Refusal("These two cases belong to the same patient already.")
    _group(Kind.MERGED, user, staying + joining)
    audit.record_each(user, Action.MERGED, joining)
    _settle(staying + joining, leaving={each.pk for each in joining})


@case_lock()
def split(user: User, case: Case, chosen: CaseQuerySet) -> None:
    """Move the chosen cases of this patient, and the other images of their studies, to a new patient."""
    theirs = Case.objects.filter(patient=fresh(case).patient_key)
    picked = list(theirs.filter(pk__in=chosen.values("pk")))
    if not picked or len(picked) != chosen.count():
        raise Refusal("Choose at least one of this patient's cases, and no one else's.")
    leaving = {*picked, *(mate for each in picked for mate in study_mates(each))}
    if not (staying := set(theirs) - leaving):
        raise Refusal(
            "A study moves as a whole, so this would leave the patient with no case. If one image of a study "
            "shows someone else, correct the patient id of that image alone."
        )
    for side in (staying, leaving):
        _group(Kind.SPLIT, user, list(side))
    audit.record_each(user, Action.SPLIT, leaving)
    filing.settle([*staying, *leaving], leaving={each.pk for each in leaving})


def _record(kind: str, user: User, uploads: Iterable[Upload], **details: Any) -> None:
    Correction.objects.create(kind=kind, user=user, **details).uploads.set(uploads)


def _group(kind: str, user: User, cases: Sequence[Case]) -> None:
    """Record a merge or split which states that these cases belong to one patient."""
    uploads = [upload for each in cases for upload in _agreeing_uploads(each)]
    _forget_grouping(cases)
    _record(kind, user, uploads)


def _forget_grouping(cases: Sequence[Case]) -> None:
    Link.objects.filter(upload__case__in=cases, correction__kind__in=Correction.GROUPING_KINDS).delete()


def _settle(cases: Sequence[Case], leaving: Collection[int] = ()) -> None:
    """Recompute the cases' details, and merge any that prove to be the same image of the same patient."""
    filing.settle([*{each.pk: each for each in map(fresh, cases)}.values()], leaving)
    for case in cases:
        copies.join_twins(fresh(case))
    Correction.objects.filter(uploads=None).delete()
