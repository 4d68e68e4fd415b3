"""One case: its page, and what can be done to it. The list's filters ride along in the query."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh, trigger_client_event

from classifier import filters
from classifier.imaging.steps import step_titles
from classifier.models import Case
from classifier.services.cases import downloads, erasure
from classifier.services.metrics import metrics
from classifier.services.reading import exposure, reads
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.worker import queue
from classifier.views.case_list import Listing
from classifier.views.common import Request, reporting_outcome, require, visible_case
from classifier.views.forms import ReadForm


def _back_to(request: Request, case: Case) -> HttpResponse:
    return redirect(reverse("case", args=[case.uuid], query=request.GET))


def detail(request: Request, uuid: UUID) -> HttpResponse:
    user, case = request.user, visible_case(request, uuid)
    audit.record_viewing(user, case)
    exposure.note_list_seen(user, [case], filters.looks_at_results(request.GET))
    result = case.result if case.is_open else None
    uploads = case.uploads.select_related("user", "batch")
    previous, following = Listing.of(request).neighbours(case)
    context = {
        "case": case,
        "result": result,
        "steps": step_titles(result.version.manifest["preprocessing"]) if result else [],
        "track_record": metrics.track_record(case, result) if result and not case.is_sample else None,
        "uploads": uploads if user.is_reviewer else uploads.filter(user=user),
        "reads": case.reads_for_viewer if user.is_reviewer else [],
        "own_read": case.reads.answers().filter(reviewer=user).first(),
        "may_download": downloads.may_download(user, case),
        "previous": previous,
        "next": following,
    }
    return render(request, "cases/detail.html", context)


def await_outcome(request: Request, uuid: UUID) -> HttpResponse:
    """Polled by a waiting case's page, which reloads once there is more to show."""
    return HttpResponse(status=204) if visible_case(request, uuid).is_waiting else HttpResponseClientRefresh()


@require_POST
def read(request: Request, uuid: UUID) -> HttpResponse:
    case, form, error = visible_case(request, uuid), ReadForm(request.POST), ""
    require(request.user.is_reviewer)
    try:
        if not form.is_valid():
            raise Refusal("Choose one of the answers.")
        reads.record_read(request.user, case, **form.cleaned_data)
    except Refusal as refusal:
        error = str(refusal)
    if not request.htmx:
        (messages.error if error else messages.success)(request, error or "Your read has been recorded.")
        return _back_to(request, case)
    case = visible_case(request, uuid)
    exposure.note_seen(request.user, [case])
    row = render(request, "cases/row.html", {"case": case, "error": error, "confirming": True})
    return trigger_client_event(row, "read-recorded")


@require_POST
def reveal(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    exposure.reveal(request.user, Case.objects.filter(pk=case.pk))
    if request.htmx:
        return render(request, "cases/row.html", {"case": visible_case(request, uuid), "confirming": True})
    return _back_to(request, case)


@require_POST
def release(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_reviewer)
    with reporting_outcome(request):
        queue.release(request.user, case)
    return _back_to(request, case)


@require_POST
def retry(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    with reporting_outcome(request):
        queue.retry(request.user, case)
    return _back_to(request, case)


def erase(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_admin)
    scopes = {"case": Case.objects.filter(pk=case.pk), "patient": erasure.of_same_patient(case)}
    if (scope := request.POST.get("scope")) in scopes:
        messages.success(
            request, f"Cases erased, with all their files: {erasure.erase(request.user, scopes[scope])}."
        )
        return redirect("cases")
    return render(request, "cases/erase.html", {"case": case, "of_patient": scopes["patient"].count()})
