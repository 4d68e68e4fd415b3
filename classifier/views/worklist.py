"""The reading room. Its replies hold no result: those wait for the end of the sitting."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.labels import LABELS
from classifier.models import Case, Sitting
from classifier.services.reading import exposure, reads, worklist
from classifier.services.shared.errors import Refusal
from classifier.views.common import Request, for_reviewers, visible_case, visible_cases
from classifier.views.forms import ReadForm


def _film(request: Request, case: Case) -> dict[str, Any]:
    disputed = case.reads.answers().select_related("reviewer") if case.disputed else []
    return {
        "id": case.uuid,
        "name": f"Case {case}",
        "facts": case.summary,
        "seen": exposure.has_seen(request.user, case),
        "pixels": reverse("pixels", args=[case.uuid]),
        "answer": reverse("worklist-answer", args=[case.uuid]),
        "skip": reverse("worklist-skip", args=[case.uuid]),
        "reads": [
            {"reader": str(read.reviewer), "label": read.get_label_display(), "note": read.note}
            for read in disputed
        ],
    }


def _state(request: Request, sitting: Sitting, error: str = "") -> JsonResponse:
    state = {
        "films": [_film(request, case) for case in worklist.next_cases(sitting)],
        "done": sitting.reads.current().count(),
        "skipped": sitting.assignments.filter(skipped=True).count(),
        "remaining": worklist.awaiting(request.user).count(),
        "error": error,
    }
    return JsonResponse(state)


@for_reviewers
def room(request: Request) -> HttpResponse:
    return render(request, "reading/room.html")


@for_reviewers
@require_POST
def resume(request: Request) -> HttpResponse:
    return _state(request, worklist.current_sitting(request.user))


@for_reviewers
@require_POST
def answer(request: Request, uuid: UUID) -> HttpResponse:
    sitting, form = worklist.current_sitting(request.user), ReadForm(request.POST)
    if not form.is_valid():
        return _state(request, sitting, "That answer or note cannot be saved.")
    try:
        reads.record_read(request.user, visible_case(request, uuid), sitting=sitting, **form.cleaned_data)
    except Refusal as refusal:
        return _state(request, sitting, str(refusal))
    return _state(request, sitting)


@for_reviewers
@require_POST
def skip(request: Request, uuid: UUID) -> HttpResponse:
    sitting = worklist.current_sitting(request.user)
    worklist.skip(sitting, visible_case(request, uuid))
    return _state(request, sitting)


@for_reviewers
@require_POST
def undo(request: Request) -> HttpResponse:
    sitting = worklist.current_sitting(request.user)
    try:
        worklist.undo(sitting)
    except Refusal as refusal:
        return _state(request, sitting, str(refusal))
    return _state(request, sitting)


@for_reviewers
@require_POST
def finish(request: Request) -> HttpResponse:
    sitting = worklist.current_sitting(request.user)
    worklist.finish(sitting)
    return redirect("sitting", sitting.pk)


@for_reviewers
def summary(request: Request, pk: int) -> HttpResponse:
    sitting = get_object_or_404(request.user.sittings.exclude(ended_at=None), pk=pk)
    reads = list(sitting.reads.filter(undone=False))
    cases = visible_cases(request).with_results().in_bulk([read.case_id for read in reads])
    exposure.note_seen(request.user, cases.values())
    rows = [
        (read, cases[read.case_id]) for read in reads if read.case_id in cases and cases[read.case_id].is_open
    ]
    comparable = [
        read.label == case.result.label for read, case in rows if read.label in LABELS and case.result
    ]
    context = {"rows": rows, "agreed": sum(comparable), "comparable": len(comparable)}
    return render(request, "reading/summary.html", context)
