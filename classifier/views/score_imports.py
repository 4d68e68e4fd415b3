"""Lets an admin correct or remove imported scores on their model's page."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from classifier.models import ModelVersion
from classifier.services.labels.label_import import finding_names
from classifier.services.versions import imported
from classifier.sheets.score_models import on_scale
from classifier.views.common import Request, for_admins, reporting_outcome
from classifier.views.repeats import once


class ThresholdForm(forms.Form):
    finding = forms.CharField()
    threshold = forms.FloatField()
    out_of = forms.FloatField()
    confirm_scale = forms.BooleanField(required=False)


class RemovalForm(forms.Form):
    finding = forms.CharField(required=False)


def changes_to(request: Request, version: ModelVersion) -> dict[str, Any]:
    """Return the context of models/import_changes.html."""
    if not (version.kind.takes_sheets and request.user.is_admin):
        return {}
    names, using = finding_names(), imported.validations_using(version)
    counts = dict(version.scores.order_by().values_list("finding").annotate(Count("pk")))
    findings = []
    for code, threshold in sorted(version.thresholds.items()):
        out_of = imported.scales_of(version).get(code, 1)
        findings.append(
            {
                "code": code,
                "name": names[code],
                "count": counts.get(code, 0),
                "threshold": "" if threshold is None else f"{on_scale(threshold, out_of):.10g}",
                "out_of": f"{out_of:.10g}",
                "has_large_scale": out_of >= 10,
                "is_used": any(code in each.targets for each in using),
            }
        )
    changes = {
        "findings": findings,
        "count": sum(counts.values()) + version.predictions.count(),
        "validations": using,
        "unfinished": imported.being_removed(version),
    }
    return {"import_changes": changes}


@for_admins
@require_POST
@once
def set_threshold(request: Request, pk: int) -> HttpResponse:
    version, form = get_object_or_404(ModelVersion, pk=pk), ThresholdForm(request.POST)
    if form.is_valid():
        with reporting_outcome(request, "The threshold is saved, and the model's figures now use it."):
            imported.set_threshold(request.user, version, **form.cleaned_data)
    else:
        messages.error(request, "Enter the threshold as a number.")
    return redirect(version)


@for_admins
@require_POST
@once
def remove(request: Request, pk: int) -> HttpResponse:
    version, form = get_object_or_404(ModelVersion, pk=pk), RemovalForm(request.POST)
    if form.is_valid():
        with reporting_outcome(request, "The scores have been removed."):
            imported.remove(request.user, version, form.cleaned_data["finding"], discard=True)
    return redirect(version if ModelVersion.objects.filter(pk=pk).exists() else "models")


urlpatterns: list[URLPattern] = [
    path("models/<int:pk>/threshold/", set_threshold, name="correct-threshold"),
    path("models/<int:pk>/remove-scores/", remove, name="remove-scores"),
]
