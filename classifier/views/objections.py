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
    reason = forms.CharField(max_length=NOTE_LENGTH, required=False)

    def text(self) -> str:
        if not self.is_valid():
            raise Refusal(f"The reason must be plain text of up to {NOTE_LENGTH:,} characters.")
        return self.cleaned_data["reason"]


@require_POST
def disagree(request: Request, uuid: UUID) -> HttpResponse:
    case = visible_case(request, uuid)
    with reporting_outcome(request):
        if "withdraw" in request.POST:
            objections.withdraw(request.user, case)
        else:
            objections.record(request.user, case, ReasonForm(request.POST).text())
    return back_to(request, case)
