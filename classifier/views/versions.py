"""Model versions: their cards and figures for everyone who may see those, and their management for admins."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from classifier.model_card.sections import against_its_start, model_card
from classifier.models import AuditEvent, ModelVersion, TrainingJob
from classifier.services import blinding
from classifier.services.metrics.cohort import default_target
from classifier.services.metrics.headline import at_this_site
from classifier.services.shared.errors import Refusal
from classifier.services.versions import operating_points, registry
from classifier.services.worker import training_cases, training_jobs
from classifier.stats import charts
from classifier.views import comparisons, score_imports, shadows, vendors
from classifier.views.common import Request, for_admins, reporting_outcome
from classifier.views.forms import NewOperatingPointForm
from classifier.views.repeats import once


def version_list(request: Request) -> HttpResponse:
    listed = ModelVersion.objects.defer("manifest").order_by("-active", "-pk")
    reviewing = request.user.is_reviewer
    with blinding.disclosing_confirmed(request.user, *map(default_target, listed if reviewing else [])):
        rows = [(each, at_this_site(each, request.user) if reviewing else None) for each in listed]
    context: dict[str, Any] = {"rows": rows}
    if request.user.is_admin:
        context |= _training(request)
    return render(request, "models/list.html", context)


def _training(request: Request) -> dict[str, Any]:
    job = TrainingJob.objects.select_related("candidate").first()
    if job and job.is_waiting:
        return {"job": job}
    return {
        "job": job,
        "readiness": training_jobs.readiness(request.user),
        "most_reported": training_cases.MOST_REPORTED,
    }


@for_admins
@once
def training(request: Request) -> HttpResponse:
    if request.method == "POST":
        with reporting_outcome(request):
            training_jobs.start(request.user, use_reports="use_reports" in request.POST)
        return redirect("models")
    context = _training(request)
    if context["job"] and context["job"].is_waiting:
        return render(request, "models/training.html", context)
    return HttpResponseClientRefresh()


def detail(request: Request, pk: int, point_form: NewOperatingPointForm | None = None) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    has_card = version.base == version and version.kind.can_be_trained
    context: dict[str, Any] = {"version": version, "card": model_card(version.manifest) if has_card else []}
    context["point_form"] = point_form or NewOperatingPointForm()
    if version.origin == ModelVersion.Origin.SHIPPED and not version.activated_at:
        context["why_switch"] = against_its_start(version.manifest)
    if request.user.is_reviewer:
        with blinding.disclosing_confirmed(request.user, default_target(version)):
            context |= {
                "at_site": at_this_site(version, request.user),
                "history": AuditEvent.objects.filter(model=version.name).select_related("user"),
                **shadows.scoring_by(version),
                **vendors.mapping_of(request, version),
                **score_imports.changes_to(request, version),
                **comparisons.against_baseline(request, version),
            }
    if losses := version.manifest.get("adaptation", {}).get("losses"):
        context["learning_chart"] = charts.learning(losses, charts.SCREEN)
    return render(request, "models/detail.html", context)


@for_admins
@require_POST
def activate(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    with reporting_outcome(request, f"{version} now scores new films. Earlier results stay as they were."):
        registry.activate(request.user, version)
    return redirect("models")


@for_admins
@require_POST
@once
def set_operating_point(request: Request, pk: int) -> HttpResponse:
    version, form = get_object_or_404(ModelVersion, pk=pk), NewOperatingPointForm(request.POST)
    if form.is_valid():
        try:
            return redirect(operating_points.create(request.user, version, **form.cleaned_data))
        except Refusal as refusal:
            form.add_error(None, str(refusal))
    return detail(request, pk, form)
