"""The reading room. Its replies hold no result: those wait for the end of the session."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.labels import LABELS
from classifier.models import Answered, Case, Read, ReadingSession
from classifier.services import blinding
from classifier.services.cases import studies
from classifier.services.reading import reads, worklist
from classifier.services.shared import counting
from classifier.services.shared.errors import Gone, Refusal
from classifier.views.common import Request, for_reviewers, visible_cases
from classifier.views.forms import ReadForm
from classifier.views.repeats import once

STEPS = ("answer", "skip", "undo")
ANOTHER_USER = "Someone else has signed in on this browser, so nothing was saved. Reload the page."


def _film(request: Request, case: Case) -> dict[str, Any]:
    others = case.reads.current().exclude(reviewer=request.user).select_related("reviewer")
    is_party = case.disputed and case.reads.current().filter(reviewer=request.user).exists()
    reads = [(str(read.reviewer), read) for read in (others if case.disputed and not is_party else [])]
    steps = {step: reverse(f"worklist-{step}", args=[case.uuid]) for step in STEPS}
    return (
        film_for_room(request, case, reads)
        | steps
        | {"state": case.state, "seen": not blinding.would_read_blind(request.user, case)}
    )


def film_for_room(request: Request, case: Case, reads: Iterable[tuple[str, Answered]]) -> dict[str, Any]:
    """`reads` are those that an adjudicator weighs, each with what its reader is called."""
    return {
        "id": case.uuid,
        "name": f"Case {case}",
        "facts": case.summary,
        "companions": [asdict(each) for each in studies.companions(request.user, case)],
        "pixels": reverse("pixels", args=[case.uuid]),
        "reads": [
            {"reader": name, "label": read.get_label_display(), "note": read.note} for name, read in reads
        ],
    }


def from_another_user(request: Request) -> JsonResponse | None:
    if request.POST.get("reader", str(request.user.pk)) != str(request.user.pk):
        return JsonResponse({"error": ANOTHER_USER}, status=409)
    return None


def _reply(request: Request, session: ReadingSession, **outcome: object) -> JsonResponse:
    last, remaining = worklist.last_step(session), counting.count(worklist.awaiting(request.user))
    state = {
        "films": [_film(request, case) for case in worklist.next_cases(session)],
        "last": last
        and {"film": _film(request, last.case), "note": last.note if isinstance(last, Read) else ""},
        "done": session.reads.current().count(),
        "skipped": session.assignments.filter(skipped=True).count(),
        "remaining": remaining.number,
        "to_go": str(remaining),
        "error": "",
    }
    return JsonResponse(state | outcome)


def _step(request: Request, uuid: UUID, take: Callable[[ReadingSession, Case], object]) -> JsonResponse:
    """A refusal comes with the film as it is now, if there is still one to answer."""
    if refusal_reply := from_another_user(request):
        return refusal_reply
    session, found = worklist.current_session(request.user), visible_cases(request).with_id(uuid)
    try:
        if not (case := found.first()):
            raise Gone
        take(session, case)
    except Refusal as refusal:
        case = found.first()
        if case and isinstance(refusal, reads.Stale):  # It has told the reader the confirmed label.
            blinding.disclose(request.user, [case])
        needs_reason = isinstance(refusal, reads.NeedsReason)
        return _reply(
            request,
            session,
            error=str(refusal),
            film=case and _film(request, case),
            needs_reason=needs_reason,
        )
    case = found.first()
    return _reply(request, session, film=case and _film(request, case))


@for_reviewers
def room(request: Request) -> HttpResponse:
    return render(
        request,
        "reading/room.html",
        {"resume_url": reverse("worklist-resume"), "finish_url": reverse("worklist-finish")},
    )


@for_reviewers
@require_POST
def resume(request: Request) -> HttpResponse:
    return _reply(request, worklist.current_session(request.user))


@for_reviewers
@require_POST
def answer(request: Request, uuid: UUID) -> HttpResponse:
    def take(session: ReadingSession, case: Case) -> None:
        reads.record_read(request.user, case, session=session, **ReadForm(request.POST).answer())

    return _step(request, uuid, take)


@for_reviewers
@require_POST
def skip(request: Request, uuid: UUID) -> HttpResponse:
    return _step(request, uuid, worklist.skip)


@for_reviewers
@require_POST
def undo(request: Request, uuid: UUID) -> HttpResponse:
    return _step(request, uuid, worklist.undo)


@for_reviewers
@require_POST
@once
def finish(request: Request) -> HttpResponse:
    session = worklist.current_session(request.user)
    worklist.finish(session)
    return redirect("reading-session", session.pk)


@for_reviewers
def summary(request: Request, pk: int) -> HttpResponse:
    session = get_object_or_404(request.user.reading_sessions.exclude(ended_at=None), pk=pk)
    reads = list(session.reads.filter(undone=False))
    cases = visible_cases(request).with_results().in_bulk([read.case_id for read in reads])
    blinding.disclose(request.user, cases.values())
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
