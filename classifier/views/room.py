"""The reading room, for routine reading and validations. Its responses never contain a model's result.

In each view, `pk` is the primary key of a validation, or None for routine reading.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.labels import LABELS, PRESENT, UNREADABLE
from classifier.models import BaseRead, Finding
from classifier.services import blinding
from classifier.services.cases import studies
from classifier.services.reading.reads import NeedsReason
from classifier.services.shared import audit
from classifier.services.shared.errors import Gone, Refusal
from classifier.views.common import Request, for_reviewers, visible_cases
from classifier.views.repeats import once
from classifier.views.room_queues import Item, Queue, RoutineQueue, ValidationQueue
from classifier.views.template_tags import finding_answers

STEPS = ("shown", "answer", "skip", "undo")
LABEL_KEYS = "123"
# Keyboard shortcuts for findings. They avoid the letters that the reading room and viewer already use.
FINDING_KEYS = "123456789BDFGHJKLMP"
ANOTHER_USER = "Someone else has signed in on this browser, so nothing was saved. Reload the page."


def _queue(request: Request, pk: int | None) -> Queue:
    return RoutineQueue(request) if pk is None else ValidationQueue(request, pk)


def _marked_by_all(reads: Sequence[BaseRead]) -> list[str]:
    codes = reads[0].findings if reads else []
    return [code for code in codes if all(read.findings.get(code) == PRESENT for read in reads)]


def _differences(reads: Sequence[BaseRead]) -> str:
    """Name the findings on which the reads differ."""
    answers = {(code, answer) for read in reads for code, answer in read.findings.items()}
    differing = [code for code, count in Counter(code for code, _ in answers).items() if count > 1]
    return ", ".join(map(str, Finding.objects.filter(code__in=differing))) if differing else ""


def _in_words(read: BaseRead) -> str:
    findings = "" if read.label == UNREADABLE else finding_answers(read.findings)
    return "; ".join(filter(None, [read.get_label_display(), findings]))


def _describe(request: Request, queue: Queue, item: Item) -> dict[str, Any]:
    case = item.case
    return {
        "id": case.uuid,
        "name": f"Case {case}",
        "facts": case.summary,
        "companions": [asdict(each) for each in studies.companions(request.user, case)],
        "pixels": reverse("pixels", args=[case.uuid], query={"preload": "true"}),
        "reads": [
            {"reader": name, "answer": _in_words(read), "note": read.note} for name, read in item.reads
        ],
        "marks": _marked_by_all([read for _, read in item.reads]),
        "differences": _differences([read for _, read in item.reads]),
        "state": item.state,
        "why_not_blind": item.why_not_blind,
        **{step: queue.url(step, case.uuid) for step in STEPS},
    }


def _reply(request: Request, queue: Queue, **outcome: object) -> JsonResponse:
    progress, last = queue.progress(), None
    if step := queue.last_step():
        item, read = step
        draft = (
            {
                "note": read.note,
                "marks": _marked_by_all([read]),
                "confidence": getattr(read, "confidence", None),
            }
            if read
            else None
        )
        last = {"film": _describe(request, queue, item), "draft": draft}
    state = {
        "films": [_describe(request, queue, item) for item in queue.upcoming()],
        "last": last,
        "done": progress.done,
        "skipped": progress.skipped,
        "remaining": progress.remaining.number,
        "to_go": str(progress.remaining),
        "error": "",
    }
    return JsonResponse(state | outcome)


@for_reviewers
def room(request: Request, pk: int | None = None) -> HttpResponse:
    queue = _queue(request, pk)
    asks_for_label = not queue.validation or queue.validation.asks_for_label
    keys = FINDING_KEYS.removeprefix(LABEL_KEYS if asks_for_label else "")
    context = {
        "validation": queue.validation,
        "asks_for_label": asks_for_label,
        "findings": list(zip(queue.findings(), keys, strict=False)),
        "resume_url": queue.url("resume"),
        "finish_url": queue.url("finish"),
    }
    return render(request, "reading/room.html", context)


@for_reviewers
@require_POST
def resume(request: Request, pk: int | None = None) -> HttpResponse:
    return _reply(request, _queue(request, pk))


def _is_another_user(request: Request) -> bool:
    """Return whether the page was opened by someone other than the user who is now signed in."""
    return request.POST.get("reader", str(request.user.pk)) != str(request.user.pk)


@for_reviewers
@require_POST
def shown(request: Request, uuid: UUID, pk: int | None = None) -> HttpResponse:
    """Record that a preloaded image is now on the screen."""
    if _is_another_user(request):
        return JsonResponse({"error": ANOTHER_USER}, status=409)
    queue = _queue(request, pk)
    if case := blinding.viewable_cases(request.user).with_id(uuid).first():
        audit.record_viewing(request.user, case)
        queue.note_shown(case)
    return HttpResponse(status=204)


@for_reviewers
@require_POST
def take_step(request: Request, step: str, uuid: UUID, pk: int | None = None) -> HttpResponse:
    """Answer, skip or undo an image.

    The response includes the image's current state, if it can still be answered.
    """
    if _is_another_user(request):
        return JsonResponse({"error": ANOTHER_USER}, status=409)
    queue, outcome = _queue(request, pk), {}
    case = blinding.viewable_cases(request.user).with_id(uuid).first()
    try:
        if not case:
            raise Gone
        queue.check(case)
        if step == "answer":
            audit.record_viewing(request.user, case)
            queue.answer(case, request.POST)
        elif step == "skip":
            queue.skip(case)
        else:
            queue.undo(case)
    except (Refusal, blinding.Blinded) as refusal:
        outcome = {"error": str(refusal), "needs_reason": isinstance(refusal, NeedsReason)}
    item = queue.item(case) if case else None
    return _reply(request, queue, film=_describe(request, queue, item) if item else None, **outcome)


@for_reviewers
@require_POST
@once
def finish(request: Request, pk: int | None = None) -> HttpResponse:
    return _queue(request, pk).finish()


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
