"""A case's page and its actions. The query string keeps the filters of the list that led to it."""

from collections.abc import Sequence
from dataclasses import asdict
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh, trigger_client_event

from classifier import filters
from classifier.imaging.steps import step_titles
from classifier.labels import PRESENT
from classifier.models import Case, CaseFinding, Delivery, Finding, Read
from classifier.models.facts import TYPED_FACTS
from classifier.services import blinding
from classifier.services.cases import copies, corrections, downloads, owed_results, patients, studies
from classifier.services.integrations import results
from classifier.services.metrics import other_results
from classifier.services.metrics.headline import track_record
from classifier.services.reading import findings, objections, reads, references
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
from classifier.views.radiology import report_of
from classifier.views.repeats import once


def _withheld(request: Request, uuid: UUID) -> Case | None:
    return Case.objects.withheld_from(request.user).with_id(uuid).first()


def _finding_boxes(
    request: Request, shown: Sequence[CaseFinding], own_read: Read | None
) -> list[tuple[Finding, bool]]:
    """Return each finding on the read form, and whether it is ticked.

    The form has the routine findings, and any others that the user answered earlier so that they can be
    corrected. Confirmed findings start ticked, so that confirming a label with one click does not overrule
    them.
    """
    earlier = own_read.findings if own_read else {}
    confirmed = {each.finding_id: each.confirmed_label for each in shown}
    marked = [code for code, answer in (confirmed | earlier).items() if answer == PRESENT]
    if "asked" in request.POST:  # The answer was refused, so show the boxes as they were submitted.
        marked = request.POST.getlist("marked")
    asked = findings.asked_routinely() | Finding.objects.filter(code__in=earlier)
    return [(finding, finding.code in marked) for finding in asked]


def detail(request: Request, uuid: UUID, refusal: str = "") -> HttpResponse:
    if withheld := _withheld(request, uuid):
        return render(request, "cases/withheld.html", {"case": withheld.as_withheld()})
    user, case = request.user, disclosed_case(request, uuid)
    if case.uuid != uuid and not refusal:
        return back_to(request, case)
    audit.record_viewing(user, case)
    result = case.result if case.disclosed else None
    uploads = case.uploads.known_to(user).select_related("user", "peer", "batch")
    listing = Listing.of(request)
    with listing.chosen.disclosing(user):
        previous, following = listing.neighbours(case)
    listing.present([case])
    own_read = case.reads.current().filter(reviewer=user).first()
    original = downloads.original_for(user, case)
    rival = visible_cases(request).filter(conflicts=case).first() if user.is_reviewer else None
    held = Delivery.objects.filter(upload__case=case, status=Delivery.Status.HELD).exclude(
        reason=owed_results.IN_CONFLICT
    )
    confirmed = case.confirmed_findings if case.disclosed else []
    context = {
        "case": case,
        "result": result,
        "steps": step_titles(result.version.manifest["preprocessing"]) if result else [],
        "track_record": track_record(case, result, user) if result and not case.is_sample else None,
        "other_results": other_results.of_case(user, case),
        # A scored case has its own notice and button, which cover these results too.
        "has_hidden_results": not (case.disclosed or case.result_id) and other_results.exist_for(user, case),
        "uploads": uploads,
        "kept": copies.kept_from(user, case),
        "reads": references.history(case) if user.is_reviewer else [],
        "own_read": own_read,
        "objections": objections.show(user, case),
        "finding_boxes": _finding_boxes(request, confirmed, own_read) if user.is_reviewer else [],
        "confirmed_findings": confirmed,
        "is_party": own_read and case.disputed,
        "original": original,
        "companions": [asdict(each) for each in studies.companions(user, case, with_results=case.disclosed)],
        "rival": rival,
        "has_study_mates": any(corrections.study_mates(each) for each in (case, rival) if each),
        "conflicting": visible_cases(request).filter(conflicts_with=case) if user.is_reviewer else [],
        "has_namesakes": user.is_reviewer and patients.has_namesakes(case),
        "has_dicom_result": result and results.is_downloadable(user, case),
        "held_results": held.values("peer__name", "reason").distinct() if user.is_reviewer else [],
        "correction": CorrectionForm(initial={fact: getattr(case, fact) for fact in TYPED_FACTS}),
        "refusal": refusal,
        "note": request.POST.get("note", ""),
        "previous": previous,
        "next": following,
        **report_of(user, case),
    }
    return render(request, "cases/detail.html", context)


def await_outcome(request: Request, uuid: UUID) -> HttpResponse:
    """Tell a waiting case's page, which polls this view, to reload once there is more to show."""
    is_waiting = not _withheld(request, uuid) and visible_case(request, uuid).is_waiting
    return HttpResponse(status=204) if is_waiting else HttpResponseClientRefresh()


def _row(request: Request, uuid: UUID, **context: object) -> HttpResponse:
    """Render one case's row of the dashboard table, using the filters in the query string."""
    case = disclosed_case(request, uuid)
    chosen = filters.CohortFilter(request.GET, visible_cases(request), request=request)
    if chosen.is_valid():
        chosen.cohort.present([case])
    return render(request, "cases/row.html", {"case": case, "confirming": True, **context})


def read(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_reviewer)
    if request.method != "POST":  # The page that shows a refused answer has this URL, and may be reloaded.
        return back_to(request, case)
    try:
        was_chosen = Listing.of(request).chosen.picks_disagreements
        reads.record_read(
            request.user, case, from_disagreements=was_chosen, **ReadForm(request.POST).answer()
        )
    except Refusal as refusal:
        return _row(request, uuid, error=refusal) if request.htmx else detail(request, uuid, str(refusal))
    if request.htmx:
        return trigger_client_event(_row(request, uuid), "read-recorded")
    messages.success(request, "Your read has been recorded.")
    return back_to(request, case)


@require_POST
def reveal(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    blinding.reveal(request.user, Case.objects.filter(pk=case.pk))
    return _row(request, uuid) if request.htmx else back_to(request, case)


@require_POST
@once
def release(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    require(request.user.is_reviewer)
    with reporting_outcome(request):
        queue.release(request.user, case)
    return back_to(request, case)


@require_POST
@once
def retry(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    with reporting_outcome(request):
        queue.retry(request.user, case)
    return back_to(request, case)
