"""Views that freeze the dashboard's figures as a report, and that show or withdraw a frozen report."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.filters import CohortFilter
from classifier.models import Report
from classifier.services import blinding
from classifier.services.metrics import reports
from classifier.services.shared.errors import Refusal
from classifier.views.common import Request, for_reviewers, reporting_outcome
from classifier.views.forms import ReasonForm, ReportForm
from classifier.views.repeats import once


@for_reviewers
@require_POST
@once
def freeze(request: Request) -> HttpResponse:
    chosen, form = CohortFilter(request.GET, blinding.viewable_cases(request.user)), ReportForm(request.POST)
    if chosen.is_valid() and form.is_valid():
        with reporting_outcome(request):
            title = form.cleaned_data["title"]
            return redirect(reports.freeze(request.user, chosen.cohort, list(chosen.in_words()), title))
    else:
        messages.error(request, "Give the report a title of up to 200 characters.")
    return redirect(reverse("dashboard-tab", args=["reports"], query=request.GET))


@for_reviewers
def report(request: Request, uuid: str) -> HttpResponse:
    frozen = get_object_or_404(Report, uuid=uuid)
    try:
        blinding.disclose_report(request.user, frozen)
    except blinding.Blinded as blinded:
        context = {"report": frozen, "reason": blinded, "can_reveal": str(blinded) == blinding.CLOSED_REPORT}
        return render(request, "reports/hidden.html", context, status=403)
    return render(request, "reports/report.html", {"report": frozen, "withdrawal_form": ReasonForm()})


@for_reviewers
@require_POST
def reveal(request: Request, uuid: str) -> HttpResponse:
    blinding.reveal_report(request.user, frozen := get_object_or_404(Report, uuid=uuid))
    return redirect(frozen)


@for_reviewers
@require_POST
def withdraw(request: Request, uuid: str) -> HttpResponse:
    frozen, form = get_object_or_404(Report, uuid=uuid), ReasonForm(request.POST)
    with reporting_outcome(request):
        if not form.is_valid():
            raise Refusal("Give a reason of up to 500 characters.")
        reports.withdraw(request.user, frozen, form.cleaned_data["reason"])
    return redirect(frozen)
