"""The reading room's two sources of images: the routine worklist, and a reader's tasks in a validation."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from classifier.labels import POSITIVE_CLASSES
from classifier.models import (
    BaseRead,
    Case,
    CaseQuerySet,
    Finding,
    Label,
    Read,
    ReadingSession,
    Task,
    Validation,
)
from classifier.services import blinding
from classifier.services.reading import findings, reads, worklist
from classifier.services.shared import counting
from classifier.services.shared.errors import Gone
from classifier.services.validations import reading
from classifier.views.case_list import Listing
from classifier.views.common import Request
from classifier.views.forms import ReadForm

SWITCH_IS_OFF = "your “Read blind” switch is off"
RESULT_WAS_OPEN = "its result or label has already been available to you"


class Item(NamedTuple):
    """An image to read. For an adjudication, `reads` has the disputed reads and their readers' names."""

    case: Case
    reads: Sequence[tuple[str, BaseRead]]
    why_not_blind: str
    state: str = ""


class Progress(NamedTuple):
    done: int
    skipped: int
    remaining: counting.Count


class Queue(Protocol):
    @property
    def validation(self) -> Validation | None: ...

    def url(self, step: str, *args: object) -> str: ...

    def findings(self) -> Sequence[Finding]:
        """Return the findings that the reader is asked to mark."""

    def upcoming(self) -> list[Item]: ...

    def last_step(self) -> tuple[Item, BaseRead | None] | None:
        """Return the image that an undo would bring back, and its read unless it was skipped."""

    def progress(self) -> Progress: ...

    def check(self, case: Case) -> None:
        """Raise `Blinded` if the case is hidden from this queue's reader."""

    def item(self, case: Case) -> Item | None:
        """Return the case as it is now, or None if the reader can no longer answer it."""

    def note_shown(self, case: Case) -> None: ...

    def answer(self, case: Case, data: Mapping[str, Any]) -> None: ...

    def skip(self, case: Case) -> None: ...

    def undo(self, case: Case) -> None: ...

    def finish(self) -> HttpResponse:
        """End the session, and redirect to the page that follows it."""


class RoutineQueue:
    """The routine worklist.

    If the query has the filters of a Disagreements list, only those cases are used.
    """

    validation = None

    def __init__(self, request: Request) -> None:
        self.user, self.query = request.user, request.GET
        self.disagreements: CaseQuerySet | None = None
        self.target = ""
        if "disagreements" in request.GET:
            listing = Listing.of(request)
            if not listing.chosen.picks_disagreements:
                raise Http404
            self.disagreements, self.target = listing.cases, listing.chosen.chosen["target"]

    @cached_property
    def session(self) -> ReadingSession:
        return worklist.current_session(self.user, self.disagreements is not None)

    def url(self, step: str, *args: object) -> str:
        return reverse(f"worklist-{step}", args=args, query=self.query)

    def findings(self) -> Sequence[Finding]:
        in_question = Finding.objects.filter(code=self.target).exclude(code__in=POSITIVE_CLASSES)
        return list(findings.asked_routinely() | in_question)

    def _item(self, case: Case) -> Item:
        disputed = list(case.reads.current().select_related("reviewer")) if case.disputed else []
        is_party = any(read.reviewer == self.user for read in disputed)
        reason = RESULT_WAS_OPEN if blinding.closes_cases(self.user) else SWITCH_IS_OFF
        return Item(
            case,
            [] if is_party else [(str(read.reviewer), read) for read in disputed],
            "" if blinding.would_read_blind(self.user, case) else reason,
            case.state,
        )

    def upcoming(self) -> list[Item]:
        return [self._item(case) for case in worklist.next_cases(self.session, self.disagreements)]

    def last_step(self) -> tuple[Item, BaseRead | None] | None:
        last = worklist.last_step(self.session)
        return (self._item(last.case), last if isinstance(last, Read) else None) if last else None

    def progress(self) -> Progress:
        return Progress(
            self.session.reads.current().count(),
            self.session.assignments.filter(skipped=True).count(),
            counting.count(
                worklist.awaiting(self.user, self.disagreements), is_costly=self.disagreements is not None
            ),
        )

    def check(self, case: Case) -> None:
        try:
            blinding.find_case(self.user, case.uuid)
        except Http404:
            raise Gone from None

    def item(self, case: Case) -> Item | None:
        now = blinding.visible_cases(self.user).with_id(case.uuid).first()
        return self._item(now) if now else None

    def note_shown(self, case: Case) -> None:
        """Do nothing, because routine reading shows nothing that unblinds its reader."""

    def answer(self, case: Case, data: Mapping[str, Any]) -> None:
        try:
            answer = ReadForm(data).answer()
            answer["from_disagreements"] = self.disagreements is not None
            reads.record_read(self.user, case, session=self.session, **answer)
        except reads.Stale:  # Its message tells the reader the confirmed label.
            blinding.disclose(self.user, blinding.visible_cases(self.user).with_id(case.uuid))
            raise

    def skip(self, case: Case) -> None:
        worklist.skip(self.session, case)

    def undo(self, case: Case) -> None:
        worklist.undo(self.session, case)

    def finish(self) -> HttpResponse:
        worklist.finish(self.session)
        return redirect("reading-session", self.session.pk)


class ValidationReadForm(ReadForm):
    label = forms.ChoiceField(choices=Label.choices, required=False)
    state = None  # type: ignore[assignment]
    confidence = forms.IntegerField(min_value=1, max_value=5, required=False)
    seconds = forms.FloatField(min_value=0, required=False)


class ValidationQueue:
    def __init__(self, request: Request, pk: int) -> None:
        self.request = request
        started = request.user.participations.filter(validation__started_at__isnull=False)
        self.participant = get_object_or_404(started, validation=pk)
        self.validation = self.participant.validation

    def url(self, step: str, *args: object) -> str:
        return reverse(f"validation-{step}", args=[self.validation.pk, *args])

    def findings(self) -> Sequence[Finding]:
        return [] if self.validation.asks_for_label else self.validation.findings

    def _item(self, task: Task) -> Item:
        disputed = [("A reader", read) for read in reading.reads_to_weigh(task)]
        return Item(task.member.case, disputed, "" if reading.is_blind(task) else RESULT_WAS_OPEN)

    def upcoming(self) -> list[Item]:
        return [self._item(task) for task in reading.next_tasks(self.participant)]

    def last_step(self) -> tuple[Item, BaseRead | None] | None:
        last = reading.last_step(self.participant)
        return (self._item(last[0]), last[1]) if last else None

    def progress(self) -> Progress:
        to_do = reading.to_do(self.participant)
        return Progress(
            self.participant.answers.current().count(),
            to_do.exclude(skipped_at=None).count(),
            counting.Count(to_do.count()),
        )

    def check(self, case: Case) -> None:
        """Do nothing, because a validation's own room is the one place where its cases are not hidden."""

    def item(self, case: Case) -> Item | None:
        task = reading.task_for(self.participant, case)
        return self._item(task) if task and not (task.done or self.participant.finished_at) else None

    def note_shown(self, case: Case) -> None:
        if task := reading.task_for(self.participant, case):
            reading.note_shown(task)

    def answer(self, case: Case, data: Mapping[str, Any]) -> None:
        reading.answer(self.participant, case, **ValidationReadForm(data).answer())

    def skip(self, case: Case) -> None:
        reading.skip(self.participant, case)

    def undo(self, case: Case) -> None:
        reading.undo(self.participant, case)

    def finish(self) -> HttpResponse:
        if reading.end_session(self.participant):
            messages.success(self.request, "You have finished your part. Thank you.")
        return redirect(self.validation)
