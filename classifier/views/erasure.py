"""Pages that erase a case, a patient or a batch, after showing everything that will be deleted."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.models import Alert, Batch, Case
from classifier.services import blinding
from classifier.services.cases import erasure
from classifier.services.cases.traces import Traces
from classifier.views.common import Request, for_admins, is_stale, mark_of, reporting_outcome, require
from classifier.views.forms import ChosenCasesForm
from classifier.views.repeats import once


def _erased(request: Request, count: int) -> None:
    messages.success(request, f"Cases erased, with all their files: {count}.")


@once
def erase(request: Request, uuid: UUID) -> HttpResponse:
    # This page shows no result or label, so it includes cases that the admin is reading blind.
    cases = blinding.viewable_cases(request.user)
    case = get_object_or_404(cases.with_id(uuid))
    require(request.user.is_admin)
    found, form = erasure.candidates(case), ChosenCasesForm(request.POST)
    scope, mark = (
        request.POST.get("scope"),
        mark_of(*found.listed.order_by("pk").values_list("pk", "patient")),
    )
    if is_stale(request, mark):
        messages.error(request, "Nothing was erased, because these cases have changed. Check the list again.")
        return redirect("erase", case.uuid)
    if scope == "overruled":
        with reporting_outcome(request, "The wrong patient's details have been erased."):
            erasure.erase_overruled(request.user, case)
        return redirect("erase", case.uuid)
    if scope in ("case", "chosen") and form.is_valid():
        chosen = found.listed.with_id(*([case.uuid] if scope == "case" else form.cleaned_data["cases"]))
        if not chosen.exists():
            messages.error(request, "Nothing was erased, because no case was ticked.")
            return redirect("erase", case.uuid)
        _erased(request, erasure.erase(request.user, chosen))
        return redirect("cases")
    context = {
        "case": case,
        "cases": cases.filter(pk__in=found.listed).order_by("-date", "-pk"),
        "ticked": set(found.theirs.values_list("pk", flat=True)),
        "misfiled": Alert.objects.filter(ending="", upload__case__in=found.listed).select_related("upload"),
        "mark": mark,
        "overruled": sorted({each.patient_id for each in erasure.overruled_arrivals(case.uploads.all())}),
        "by_file_name": found.by_file_name,
        "without_case": Traces(found.theirs).files_without_case(),
    }
    return render(request, "cases/erase.html", context)


@for_admins
@once
def erase_batch(request: Request, pk: int) -> HttpResponse:
    batch = get_object_or_404(Batch, pk=pk)
    if request.method == "POST":
        _erased(request, erasure.erase_batch(request.user, batch))
        return redirect("batches")
    brought = erasure.brought_by(batch)
    context = {
        "batch": batch,
        "files": batch.uploads.count(),
        "cases": brought.count(),
        "read": brought.exclude(confirmed_label="").count(),
        "staying": Case.objects.in_batch(batch.pk).count() - brought.count(),
    }
    return render(request, "uploads/erase.html", context)
