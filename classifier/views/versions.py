"""Pages for model versions: their model cards and figures, and the admin actions that manage them."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from classifier.filters.cohorts import target_choices
from classifier.model_card.sections import against_its_start, model_card
from classifier.models import AuditEvent, ModelVersion, TrainingJob
from classifier.services import blinding
from classifier.services.metrics import kept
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
    """List the model versions. All are measured on the same target, so that their figures mean the same."""
    listed = ModelVersion.objects.defer("manifest").order_by("-active", "-pk")
    targets = {
        code: name for code, name in target_choices() if any(each.can_be_measured_on(code) for each in listed)
    }
    if (target := request.GET.get("target", "")) not in targets:  # Take the one that most versions score.
        target = max(
            targets, key=lambda code: sum(each.can_be_measured_on(code) for each in listed), default=""
        )
    # Measuring reads every case, so a large site's page is shown first and then fetches its figures.
    is_measuring = request.user.is_reviewer and not request.htmx and kept.is_large_site()
    measures_now = request.user.is_reviewer and not is_measuring
    measured = [each for each in listed if measures_now and each.can_be_measured_on(target)]
    with blinding.disclosing_confirmed(request.user, *[target] * bool(measured)):
        figures = {each: at_this_site(each, request.user, target) for each in measured}
    context: dict[str, Any] = {
        "rows": [(each, figures.get(each)) for each in listed],
        "targets": targets,
        "target": target,
        "target_name": targets.get(target),
        "is_measuring": is_measuring,
    }
    if request.user.is_admin and not is_measuring:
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
        target = default_target(version)
        with blinding.disclosing_confirmed(request.user, target):
            context |= {
                "at_site": at_this_site(version, request.user, target) if version.findings else None,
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
    done = f"{version.label} now scores new images. Earlier results stay as they were."
    with reporting_outcome(request, done):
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
