"""An admin's pages for the site's findings."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.models import Finding
from classifier.services.reading import findings
from classifier.views.common import Request, for_admins
from classifier.views.repeats import once


class FindingForm(forms.ModelForm):
    class Meta:
        model = Finding
        fields = ["name", "code", "snomed_code", "radlex_code", "routine"]
        help_texts = {
            "code": "Sheets, commands and the API use this code, so it cannot be changed later. "
            "For example: rib_fracture",
            "routine": "If ticked, reviewers mark this finding with one key before they give the label.",
        }


def _saved(request: Request, form: FindingForm) -> bool:
    try:
        if form.is_valid():
            messages.success(request, f"{findings.save(request.user, form.instance)} has been saved.")
    except forms.ValidationError as faults:
        form.add_error(None, faults)
    return form.is_valid()


@for_admins
@once
def finding_list(request: Request) -> HttpResponse:
    if _saved(request, form := FindingForm(request.POST or None)):
        return redirect("findings")
    return render(request, "admin/findings.html", {"form": form, "findings": Finding.objects.all()})


@for_admins
def finding(request: Request, code: str) -> HttpResponse:
    form = FindingForm(request.POST or None, instance=get_object_or_404(Finding, code=code))
    form.fields["code"].disabled = True
    form.fields["routine"].disabled = form.instance.follows_from_label
    if _saved(request, form):
        return redirect("findings")
    return render(request, "admin/finding.html", {"form": form})
