"""The reading room. Its replies hold no result: those wait for the end of the session."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.labels import LABELS
from classifier.models import Case, ReadingSession
from classifier.services.cases import studies
from classifier.services.reading import exposure, reads, worklist
from classifier.services.shared.errors import Gone, Refusal
from classifier.views.common import Request, for_reviewers, visible_case, visible_cases
from classifier.views.forms import ReadForm


def _film(request: Request, case: Case) -> dict[str, Any]:
    disputed = case.reads.current().select_related("reviewer") if case.disputed else []
    return {
        "id": case.uuid,
        "name": f"Case {case}",
        "facts": case.summary,
        "seen": exposure.has_seen(request.user, case),
        "pixels": reverse("pixels", args=[case.uuid]),
        "companions": [asdict(each) for each in studies.companions(request.user, case)],
        "answer": reverse("worklist-answer", args=[case.uuid]),
        "skip": reverse("worklist-skip", args=[case.uuid]),
        "reads": [
            {"reader": str(read.reviewer), "label": read.get_label_display(), "note": read.note}
            for read in disputed
        ],
    }


def _state(request: Request, session: ReadingSession, error: str = "") -> JsonResponse:
    state = {
        "films": [_film(request, case) for case in worklist.next_cases(session)],
        "done": session.reads.current().count(),
        "skipped": session.assignments.filter(skipped=True).count(),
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
    return _state(request, worklist.current_session(request.user))


@for_reviewers
@require_POST
def answer(request: Request, uuid: UUID) -> HttpResponse:
    session, form = worklist.current_session(request.user), ReadForm(request.POST)
    if not form.is_valid():
        return _state(request, session, "That answer or note cannot be saved.")
    try:
        reads.record_read(request.user, visible_case(request, uuid), session=session, **form.cleaned_data)
    except Refusal as refusal:
        return _state(request, session, str(refusal))
    return _state(request, session)


@for_reviewers
@require_POST
def skip(request: Request, uuid: UUID) -> HttpResponse:
    session = worklist.current_session(request.user)
    with suppress(Gone):
        worklist.skip(session, visible_case(request, uuid))
    return _state(request, session)


@for_reviewers
@require_POST
def undo(request: Request) -> HttpResponse:
    session = worklist.current_session(request.user)
    try:
        worklist.undo(session)
    except Refusal as refusal:
        return _state(request, session, str(refusal))
    return _state(request, session)


@for_reviewers
@require_POST
def finish(request: Request) -> HttpResponse:
    session = worklist.current_session(request.user)
    worklist.finish(session)
    return redirect("reading-session", session.pk)


@for_reviewers
def summary(request: Request, pk: int) -> HttpResponse:
    session = get_object_or_404(request.user.reading_sessions.exclude(ended_at=None), pk=pk)
    reads = list(session.reads.filter(undone=False))
    cases = visible_cases(request).with_results().in_bulk([read.case_id for read in reads])
    exposure.disclose(request.user, cases.values())
    rows = [
        (read, cases[read.case_id])
        for read in reads
        if read.case_id in cases and cases[read.case_id].disclosed
    ]
    comparable = [
        read.label == case.result.label for read, case in rows if read.label in LABELS and case.result
    ]
    context = {"rows": rows, "agreed": sum(comparable), "comparable": len(comparable)}
    return render(request, "reading/summary.html", context)
