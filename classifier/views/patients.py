"""Whose a case is: corrections, conflicts, and an admin's merges and splits."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Case
from classifier.services.cases import copies, corrections, erasure, patients
from classifier.services.shared.errors import Refusal
from classifier.views.common import Request, back_to, reporting_outcome, require, visible_case, visible_cases
from classifier.views.forms import ChosenCasesForm, CorrectionForm, MergeForm
from classifier.views.repeats import once


@require_POST
def correct(request: Request, uuid: UUID) -> HttpResponse:
    case, form = visible_case(request, uuid), CorrectionForm(request.POST)
    with reporting_outcome(request, "The details have been saved."):
        if not form.is_valid():
            raise Refusal("Each detail may have up to 128 characters.")
        # Only what was edited, so that a colleague's correction of another field is not undone.
        case = corrections.correct(
            request.user, case, {fact: form.cleaned_data[fact] for fact in form.changed_data}
        )
    return back_to(request, case)


@require_POST
@once
def resolve(request: Request, uuid: UUID) -> HttpResponse:
    case, whose = visible_case(request, uuid), request.POST.get("patient")
    require(request.user.is_reviewer)
    with reporting_outcome(request, "The two are one case now."):
        if whose not in ("this", "other"):
            raise Refusal("Choose one of the two patients.")
        case = copies.resolve_conflict(request.user, case, whose == "this")
    return back_to(request, case)


@once
def patient(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_admin)
    merge, split = MergeForm(request.POST if "other" in request.POST else None), ChosenCasesForm(request.POST)
    if merge.is_valid():
        with reporting_outcome(request, "The two patients are one now."):
            corrections.merge_patients(request.user, case, merge.cleaned_data["other"])
        return redirect("patient", case.uuid)
    if "split" in request.POST and split.is_valid():
        with reporting_outcome(request, "Those cases are another patient's now."):
            patients.split(request.user, case, Case.objects.with_id(*split.cleaned_data["cases"]))
        return redirect("patient", case.uuid)
    listed = visible_cases(request).filter(pk__in=erasure.under_same_id(case)).order_by("-date", "-pk")
    context = {
        "case": case,
        "theirs": listed.filter(patient=case.patient_key),
        "others": listed.exclude(patient=case.patient_key),
        "form": merge,
    }
    return render(request, "cases/patient.html", context)
