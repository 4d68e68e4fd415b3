"""Handles "I disagree", with which a clinician asks the reviewers to look at a case."""

from collections.abc import Iterable, Sequence

from django.db.models import F

from classifier.models import Action, Case, Objection, User
from classifier.services import blinding
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

MOST_NOTICES = 5


@case_lock()
def record(user: User, case: Case, reason: str = "") -> Objection:
    """Record that the user disagrees with the case's result. A repeat can only change the reason."""
    case = fresh(case)
    if user.is_reviewer:
        raise Refusal("As a reviewer, you disagree with a result by giving the case your own label.")
    if not case.result_id:
        raise Refusal("This case has no result to disagree with.")
    if case.confirmed_label:
        raise Refusal(f"This case has already been confirmed as {case.get_confirmed_label_display()}.")
    objection, is_new = case.objections.get_or_create(user=user, defaults={"reason": reason})
    if is_new:
        audit.record(user, Action.DISAGREED, case)
    elif reason:
        objection.reason = reason
        objection.save()
    return objection


@case_lock()
def withdraw(user: User, case: Case) -> None:
    case = fresh(case)
    own = case.objections.filter(user=user)
    if case.confirmed_label and own.exists():
        raise Refusal("The case's label has been confirmed, so your disagreement can no longer be withdrawn.")
    if own.delete()[0]:
        audit.record(user, Action.DISAGREED, case, "Withdrawn")


def show(user: User, case: Case) -> Sequence[Objection]:
    """Return the objections that the user may read, and record that their author has seen the outcome.

    Call `blinding.disclose` on the case first. Nothing is returned for an undisclosed case, because the
    reason for an objection can reveal the model's result.
    """
    if not case.disclosed:
        return []
    objections = case.objections.select_related("user")
    shown = list(objections if user.is_reviewer else objections.filter(user=user))
    if any(each.user == user and each.seen_label != case.confirmed_label for each in shown):
        objections.filter(user=user).update(seen_label=case.confirmed_label)
    return shown


def mark(user: User, cases: Iterable[Case]) -> None:
    """Set `is_objected_to` on listed cases. A clinician learns only of their own objections."""
    cases = list(cases)
    known = Objection.objects.all() if user.is_reviewer else user.objections.all()
    keys = set(known.filter(case__in=cases).values_list("case", flat=True))
    for case in cases:
        case.is_objected_to = case.pk in keys


def newly_answered(user: User) -> Sequence[Case]:
    """Return some cases that the user disagreed with, and whose confirmed label they have not yet seen."""
    unseen = user.objections.exclude(case__confirmed_label="").exclude(seen_label=F("case__confirmed_label"))
    keys = list(unseen.values_list("case", flat=True))
    return (
        list(blinding.visible_cases(user).filter(pk__in=keys).order_by("pk")[:MOST_NOTICES]) if keys else []
    )


def join(case: Case, copy: Case) -> None:
    """Move a duplicate case's objections to the case that replaces it. The caller must hold the case lock."""
    for objection in copy.objections.all():
        if own := case.objections.filter(user=objection.user_id).first():
            own.reason = "\n".join(dict.fromkeys(filter(None, [own.reason, objection.reason])))
            own.save()
        else:
            objection.case = case
            objection.save()
