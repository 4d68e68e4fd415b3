"""The reading room, for a validation's films. It speaks as the routine one does, and never shows a result."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.models import Case, Participant, Task
from classifier.services.reading.reads import NeedsReason
from classifier.services.shared.errors import Gone, Refusal
from classifier.services.validations import reading
from classifier.views.common import Request, for_reviewers
from classifier.views.forms import ReadForm
from classifier.views.repeats import once
from classifier.views.worklist import STEPS, film_for_room, from_another_user


class AnswerForm(ReadForm):
    state = None  # type: ignore[assignment]
    confidence = forms.IntegerField(min_value=1, max_value=5, required=False)
    seconds = forms.FloatField(min_value=0, required=False)


def _participant(request: Request, pk: int) -> Participant:
    return get_object_or_404(request.user.participations, validation=pk, validation__started_at__isnull=False)


def _film(request: Request, task: Task) -> dict[str, Any]:
    case, pk = task.member.case, task.member.validation_id
    film = film_for_room(request, case, [("A reader", read) for read in reading.reads_to_weigh(task)])
    steps = {step: reverse(f"validation-{step}", args=[pk, case.uuid]) for step in STEPS}
    return film | steps | {"state": "", "seen": not reading.is_blind(task)}


def _reply(request: Request, participant: Participant, **outcome: object) -> JsonResponse:
    last, remaining = reading.last_step(participant), reading.to_do(participant).count()
    state = {
        "films": [_film(request, task) for task in reading.next_tasks(participant)],
        "last": last and {"film": _film(request, last[0]), "note": last[1].note if last[1] else ""},
        "done": participant.answers.current().count(),
        "skipped": reading.to_do(participant).exclude(skipped_at=None).count(),
        "remaining": remaining,
        "to_go": f"{remaining:,}",
        "error": "",
    }
    return JsonResponse(state | outcome)


def _step(request: Request, pk: int, uuid: UUID, take: Callable[[Participant, Case], object]) -> JsonResponse:
    if refusal_reply := from_another_user(request):
        return refusal_reply
    participant, case, outcome = _participant(request, pk), Case.objects.with_id(uuid).first(), {}
    try:
        if not case:
            raise Gone
        take(participant, case)
    except Refusal as refusal:
        outcome = {"error": str(refusal), "needs_reason": isinstance(refusal, NeedsReason)}
    task = case and reading.task_for(participant, case)
    is_to_answer = task and not (outcome and (task.done or participant.finished_at))
    return _reply(
        request, participant, film=_film(request, task) if task and is_to_answer else None, **outcome
    )


@for_reviewers
def room(request: Request, pk: int) -> HttpResponse:
    context = {
        "validation": _participant(request, pk).validation,
        "resume_url": reverse("validation-resume", args=[pk]),
        "finish_url": reverse("validation-finish", args=[pk]),
    }
    return render(request, "reading/room.html", context)


@for_reviewers
@require_POST
def resume(request: Request, pk: int) -> HttpResponse:
    return _reply(request, _participant(request, pk))


@for_reviewers
@require_POST
def answer(request: Request, pk: int, uuid: UUID) -> HttpResponse:
    return _step(
        request, pk, uuid, lambda *whose: reading.answer(*whose, **AnswerForm(request.POST).answer())
    )


@for_reviewers
@require_POST
def skip(request: Request, pk: int, uuid: UUID) -> HttpResponse:
    return _step(request, pk, uuid, reading.skip)


@for_reviewers
@require_POST
def undo(request: Request, pk: int, uuid: UUID) -> HttpResponse:
    return _step(request, pk, uuid, reading.undo)


@for_reviewers
@require_POST
@once
def finish(request: Request, pk: int) -> HttpResponse:
    participant = _participant(request, pk)
    if reading.end_session(participant):
        messages.success(request, "You have finished your part. Thank you.")
    return redirect(participant.validation)
