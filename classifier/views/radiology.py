"""The pages about radiology reports: their overview, a case's report, spot checks and the phrase lists."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Case, Finding, ReportLabel, ReportRoute, User
from classifier.radiology.incoming import MOST_CHARACTERS
from classifier.radiology.labelling import NOTATION
from classifier.services import blinding
from classifier.services.labels import report_previews
from classifier.services.radiology import matching, overview, phrases, review, spot_checks
from classifier.services.shared.errors import Refusal
from classifier.views.common import (
    Request,
    back_to,
    for_admins,
    for_reviewers,
    page_of,
    reporting_outcome,
    require,
    visible_case,
)

ANSWERS = [*ReportLabel.choices, ("", "Not stated")]


class VersionForm(forms.Form):
    version = forms.UUIDField()


class LabelForm(VersionForm):
    finding = forms.ModelChoiceField(Finding.objects.all())
    label = forms.ChoiceField(choices=ANSWERS, required=False)


class TrialForm(forms.Form):
    text = forms.CharField(
        label="The text of a report",
        max_length=MOST_CHARACTERS,
        widget=forms.Textarea({"rows": 6}),
        help_text="It is not stored.",
    )


def report_of(user: User, case: Case) -> dict[str, Any]:
    """Return the context of `radiology/report.html`, which is empty for a clinician."""
    try:
        return {"radiology": review.show(user, case), "report_answers": ANSWERS} if user.is_reviewer else {}
    except blinding.Blinded as blinded:
        return {"radiology_hidden": str(blinded)}


@require_POST
def correct_label(request: Request, uuid: UUID) -> HttpResponse:
    case, form, problem = visible_case(request, uuid), LabelForm(request.POST), ""
    require(request.user.is_reviewer)
    try:
        if not form.is_valid():
            raise Refusal("Choose a label for one of the report's findings.")
        review.correct(request.user, case, **form.cleaned_data)
    except Refusal as refusal:
        problem = str(refusal)
    if request.htmx:
        context = {"case": case, "report_problem": problem} | report_of(request.user, case)
        return render(request, "radiology/report.html", context)
    if problem:
        messages.error(request, problem)
    return back_to(request, case)


def _accuracies() -> list[tuple[Finding, spot_checks.Accuracy]]:
    findings = Finding.objects.in_bulk()
    measured = spot_checks.accuracies(*findings)
    return [(findings[code], each) for code, each in measured.items() if each.agreement.n]


@for_reviewers
def radiology_reports(request: Request) -> HttpResponse:
    context: dict[str, Any] = {
        "totals": overview.totals(),
        "arrivals": overview.arrivals(),
        "unfinished": report_previews.unfinished(request.user),
        "routes": ReportRoute.labels,
        "accuracies": _accuracies(),
    }
    if request.user.is_admin:
        context["page"] = page = page_of(request, matching.mismatched())
        context["mismatches"] = overview.with_their_cases(request.user, list(page))
    return render(request, "radiology/overview.html", context)


@for_reviewers
def spot_check(request: Request) -> HttpResponse:
    """Show the report that the user is checking.

    A POST completes the check of the submitted report, if any, and draws the next one.
    """
    if request.method == "POST":
        if spot_checks.was_just_drawn(request.user):
            messages.info(request, "That looked like a double click, so this report is still to be checked.")
        elif (form := VersionForm(request.POST)).is_valid():
            with reporting_outcome(request):
                spot_checks.finish(request.user, form.cleaned_data["version"])
        if "stop" not in request.POST and not spot_checks.draw(request.user):
            messages.info(request, "There is no report left to check.")
        return redirect("spot-check")
    shown = spot_checks.pending(request.user)
    context = {
        "radiology": shown,
        "case": shown and shown.case,
        "report_answers": ANSWERS,
        "accuracies": _accuracies(),
    }
    return render(request, "radiology/spot_check.html", context)


def _phrases_page(request: Request, form: TrialForm, **context: object) -> HttpResponse:
    lists = {"lists": phrases.all_lists(), "notation": NOTATION, "form": form}
    return render(request, "radiology/phrases.html", lists | context)


@for_admins
def phrase_lists(request: Request) -> HttpResponse:
    """List the phrases. A POST tries them on a text."""
    form = TrialForm(request.POST or None)
    rows = review.try_text(form.cleaned_data["text"]) if form.is_valid() else None
    return _phrases_page(request, form, rows=rows)


@for_admins
@require_POST
def save_phrases(request: Request) -> HttpResponse:
    """Save one list. If that is refused, show it again with what was typed."""
    kind, name, typed = (request.POST.get(field, "") for field in ("kind", "name", "phrases"))
    try:
        phrases.replace(request.user, kind, name, typed.splitlines(), seen=request.POST.getlist("seen"))
    except Refusal as refusal:
        refused = {"kind": kind, "name": name, "typed": typed, "reason": refusal}
        return _phrases_page(request, TrialForm(), rows=None, refused=refused)
    messages.success(request, "The phrases have been saved, and the stored reports will be relabelled.")
    return redirect("report-phrases")
