"""Erasing a case, a patient or a batch, after showing all that would go."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.models import Batch, Case
from classifier.services.cases import erasure
from classifier.services.cases.traces import Traces
from classifier.views.common import Request, for_admins, require, visible_case, visible_cases
from classifier.views.forms import ChosenCasesForm
from classifier.views.repeats import once


def _erased(request: Request, count: int) -> None:
    messages.success(request, f"Cases erased, with all their files: {count}.")


@once
def erase(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_admin)
    listed, form = erasure.under_same_id(case), ChosenCasesForm(request.POST)
    if request.POST.get("scope") == "case":
        _erased(request, erasure.erase(request.user, Case.objects.filter(pk=case.pk)))
        return redirect("cases")
    if request.POST.get("scope") == "chosen" and form.is_valid():
        _erased(request, erasure.erase(request.user, listed.with_id(*form.cleaned_data["cases"])))
        return redirect("cases")
    theirs = erasure.of_same_patient(case)
    context = {
        "case": case,
        "cases": visible_cases(request).filter(pk__in=listed).order_by("-date", "-pk"),
        "ticked": set(theirs.values_list("pk", flat=True)),
        "without_case": Traces(theirs).files_without_case(),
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
