"""The "I disagree" button on a case's page."""

from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from classifier.models.reading import NOTE_LENGTH
from classifier.services.reading import objections
from classifier.services.shared.errors import Refusal
from classifier.views.common import Request, back_to, reporting_outcome, visible_case


class ReasonForm(forms.Form):
    reason = forms.CharField(required=False)

    def text(self) -> str:
        # A browser sends each line break as two characters, but counts it as one towards the limit.
        reason = self.cleaned_data["reason"].replace("\r\n", "\n") if self.is_valid() else None
        if reason is None or len(reason) > NOTE_LENGTH:
            raise Refusal(f"The reason must be plain text of up to {NOTE_LENGTH:,} characters.")
        return reason


@require_POST
def disagree(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    with reporting_outcome(request):
        if "withdraw" in request.POST:
            objections.withdraw(request.user, case)
        else:
            objections.record(request.user, case, ReasonForm(request.POST).text())
    return back_to(request, case)
