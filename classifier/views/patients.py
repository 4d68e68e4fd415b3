"""Pages that correct a case's patient details, resolve conflicts, and merge or split patients."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Case
from classifier.services import blinding
from classifier.services.cases import corrections, erasure
from classifier.services.shared.errors import Refusal
from classifier.views.common import Request, back_to, reporting_outcome, require, visible_case
from classifier.views.forms import ChosenCasesForm, CorrectionForm, MergeForm
from classifier.views.repeats import once

COMPARED = {"birth_key": "birth date", "sex": "sex", "issuer": "id issuer"}


@require_POST
def correct(request: Request, uuid: UUID) -> HttpResponse:
    case, form = visible_case(request, uuid), CorrectionForm(request.POST)
    with reporting_outcome(request, "The details have been saved."):
        if not form.is_valid():
            raise Refusal("Each detail may have up to 128 characters.")
        # Save only the edited fields, so that a colleague's correction of another field is not undone.
        if not (edited := {fact: form.cleaned_data[fact] for fact in form.changed_data}):
            raise Refusal("Nothing was saved, because no detail was changed.")
        seen = {fact: request.POST[name] for fact in edited if (name := f"initial-{fact}") in request.POST}
        case = corrections.correct(request.user, case, edited, "only_this_image" not in request.POST, seen)
    return back_to(request, case)


@require_POST
@once
def resolve(request: Request, uuid: UUID) -> HttpResponse:
    case, whose = visible_case(request, uuid), request.POST.get("patient")
    require(request.user.is_reviewer)
    with reporting_outcome(request, "The two cases have been merged into one."):
        if whose not in ("this", "other"):
            raise Refusal("Choose one of the two patients.")
        whole_study, chosen_id = "only_this_image" not in request.POST, request.POST.get(f"id_of_{whose}")
        case = corrections.resolve_conflict(request.user, case, whose == "this", whole_study, chosen_id)
    return back_to(request, case)


def _merge(request: Request, case: Case, other: Case) -> HttpResponse:
    """Show both patients, and merge them only once the admin has confirmed those two."""
    pair = f"{case.patient} {other.patient}"
    if request.POST.get("confirmed") == pair or case.patient_key == other.patient_key:
        with reporting_outcome(request, "The two patients have been merged."):
            corrections.merge_patients(request.user, case, other)
        return redirect("patient", case.uuid)
    cases = blinding.viewable_cases(request.user).order_by("-date", "-pk")
    ours, theirs = (list(cases.filter(patient=each.patient_key)) for each in (case, other))
    differing = [name for fact, name in COMPARED.items() if _differ(fact, ours, theirs)]
    context = {
        "case": case,
        "other": other,
        "ours": ours,
        "theirs": theirs,
        "differing": differing,
        "pair": pair,
    }
    return render(request, "cases/merge.html", context)


def _differ(fact: str, *patients: list[Case]) -> bool:
    ours, theirs = ({getattr(case, fact) for case in cases} - {""} for cases in patients)
    return bool(ours and theirs and ours.isdisjoint(theirs))


@once
def patient(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_admin)
    merge, split = MergeForm(request.POST if "other" in request.POST else None), ChosenCasesForm(request.POST)
    if merge.is_valid():
        return _merge(request, case, merge.cleaned_data["other"])
    if "split" in request.POST and split.is_valid():
        with reporting_outcome(request, "Those cases have been moved to a separate patient."):
            corrections.split(request.user, case, Case.objects.with_id(*split.cleaned_data["cases"]))
        return redirect("patient", case.uuid)
    listed = (
        blinding.viewable_cases(request.user)
        .filter(pk__in=erasure.under_same_id(case))
        .order_by("-date", "-pk")
    )
    context = {
        "case": case,
        "theirs": listed.filter(patient=case.patient_key),
        "others": listed.exclude(patient=case.patient_key),
        "form": merge,
    }
    return render(request, "cases/patient.html", context)
