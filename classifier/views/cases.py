"""One case: its page, and what can be done to it. The list's filters ride along in the query."""

from dataclasses import asdict
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh, trigger_client_event

from classifier import filters
from classifier.imaging.steps import step_titles
from classifier.models import Case
from classifier.models.uploads import TYPED_FACTS
from classifier.services.cases import copies, downloads, studies
from classifier.services.metrics import metrics
from classifier.services.reading import exposure, reads, references
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.worker import queue
from classifier.views.case_list import Listing
from classifier.views.common import (
    Request,
    back_to,
    disclosed_case,
    reporting_outcome,
    require,
    visible_case,
    visible_cases,
)
from classifier.views.forms import CorrectionForm, ReadForm


def detail(request: Request, uuid: UUID) -> HttpResponse:
    user, case = request.user, disclosed_case(request, uuid)
    if case.uuid != uuid:
        return back_to(request, case)
    audit.record_viewing(user, case)
    result = case.result if case.disclosed else None
    uploads = [
        each for each in case.uploads.select_related("user", "batch") if user.is_reviewer or each.user == user
    ]
    with exposure.disclosing_all(user, filters.looks_at_results(request.GET)):
        previous, following = Listing.of(request).neighbours(case)
    original = downloads.original_for(user, case)
    context = {
        "case": case,
        "result": result,
        "steps": step_titles(result.version.manifest["preprocessing"]) if result else [],
        "track_record": metrics.track_record(case, result) if result and not case.is_sample else None,
        "uploads": uploads,
        "kept": copies.kept_from(user, case),
        "reads": references.history(case) if user.is_reviewer else [],
        "own_read": case.reads.current().filter(reviewer=user).first(),
        "original": original,
        "companions": [asdict(each) for each in studies.companions(user, case)],
        "rival": visible_cases(request).filter(conflicts=case).first() if user.is_reviewer else None,
        "correction": CorrectionForm(initial={fact: getattr(case, f"known_{fact}") for fact in TYPED_FACTS}),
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
        return back_to(request, case)
    case = disclosed_case(request, uuid)
    row = render(request, "cases/row.html", {"case": case, "error": error, "confirming": True})
    return trigger_client_event(row, "read-recorded")


@require_POST
def reveal(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    exposure.reveal(request.user, Case.objects.filter(pk=case.pk))
    if request.htmx:
        return render(request, "cases/row.html", {"case": disclosed_case(request, uuid), "confirming": True})
    return back_to(request, case)


@require_POST
def release(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_reviewer)
    with reporting_outcome(request):
        queue.release(request.user, case)
    return back_to(request, case)


@require_POST
def retry(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    with reporting_outcome(request):
        queue.retry(request.user, case)
    return back_to(request, case)
