"""People's decisions about whose image a case is: corrections, resolved conflicts, merges and splits.

Each is stored as a `Correction` on the uploads that it concerns. The cases are then derived again.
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
    """Return the other images that a correction of this case applies to.

    They share its Study Instance UID. A typed accession number is as easy to get wrong as the patient id, so
    images without a UID count as one study only if the same user sent them.
    """
    if not case.study_id:
        return []
    in_study = Case.objects.filter(study=case.study_id, study_uid=case.study_uid).exclude(pk=case.pk)
    mates = [each for each in in_study.order_by("pk") if same(each.patient_id, case.patient_id)]
    return [each for each in mates if case.study_uid or _first_sender(each) == _first_sender(case)]


def _first_sender(case: Case) -> int | None:
    return case.uploads.filter(shows_case=True).values_list("user", flat=True).first()


def _check_may_change(user: User, case: Case, facts: Iterable[str], is_mate: bool) -> None:
    """Allow a reviewer or the first sender anything, and another sender only to fill in blanks."""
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
    """Change a patient id, accession number or site. Return the case, which may have joined a twin.

    `seen` has the values that the user was shown, which must not have changed since.
    """
    case = fresh(case)
    if any(getattr(case, fact) != value for fact, value in (seen or {}).items()):
        raise Refusal(
            "Nothing was saved, because someone has changed these details since you opened the page."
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
    """Return the case's uploads, without those that are overruled or whose senders may not see the case."""
    identity = Identity.of(case)
    agreeing = [
        each for each in identity.uploads if each.shows_case or (each.patient_id and each in identity.sources)
    ]
    return agreeing or identity.uploads


@case_lock()
def resolve_conflict(
    user: User, case: Case, is_this_patients: bool, whole_study: bool = True, chosen_id: str | None = None
) -> Case:
    """Record whose image it is, when it is here under two patients. Return the one case that remains.

    `chosen_id` is the patient id that the user was shown for their choice.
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
    """Make two patients one. Their cases keep their own ids."""
    staying, joining = (list(Case.objects.filter(patient=fresh(each).patient_key)) for each in (case, other))
    if staying[0].patient_key == joining[0].patient_key:
        raise Refusal("These two cases belong to the same patient already.")
    _group(Kind.MERGED, user, staying + joining)
    audit.record_each(user, Action.MERGED, joining)
    _settle(staying + joining, leaving={each.pk for each in joining})


@case_lock()
def split(user: User, case: Case, chosen: CaseQuerySet) -> None:
    """Make some of this patient's cases, with the rest of their studies, another patient's."""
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
    """Record that these cases are one patient's."""
    uploads = [upload for each in cases for upload in _agreeing_uploads(each)]
    _forget_grouping(cases)
    _record(kind, user, uploads)


def _forget_grouping(cases: Sequence[Case]) -> None:
    Link.objects.filter(upload__case__in=cases, correction__kind__in=Correction.GROUPING_KINDS).delete()


def _settle(cases: Sequence[Case], leaving: Collection[int] = ()) -> None:
    """Derive the cases again, and join any that now turn out to be the same patient's same image."""
    filing.settle([*{each.pk: each for each in map(fresh, cases)}.values()], leaving)
    for case in cases:
        copies.join_twins(fresh(case))
    Correction.objects.filter(uploads=None).delete()
