"""Model versions: their cards and figures for everyone who may see those, and their management for admins."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from classifier.model_card.sections import against_its_start, model_card
from classifier.models import AuditEvent, ModelVersion, TrainingJob
from classifier.services.metrics import comparison
from classifier.services.metrics.headline import at_this_site
from classifier.services.reading import exposure
from classifier.services.versions import registry
from classifier.services.worker import backfill, training_jobs
from classifier.stats import charts
from classifier.views.common import Request, for_admins, reporting_outcome, visible_cases
from classifier.views.repeats import once

CHANGES_SHOWN = 100


def version_list(request: Request) -> HttpResponse:
    listed = ModelVersion.objects.defer("manifest").order_by("-active", "-pk")
    reviewing = request.user.is_reviewer
    with exposure.disclosing_all(request.user, reviewing):
        rows = [(each, at_this_site(each) if reviewing else None) for each in listed]
    context: dict[str, Any] = {"rows": rows}
    if request.user.is_admin:
        context |= _training()
    return render(request, "models/list.html", context)


def _training() -> dict[str, Any]:
    return {
        "job": TrainingJob.objects.select_related("candidate").first(),
        "missing": training_jobs.what_is_missing(),
    }


@for_admins
@once
def training(request: Request) -> HttpResponse:
    if request.method == "POST":
        with reporting_outcome(request):
            training_jobs.start(request.user)
        return redirect("models")
    context = _training()
    if context["job"] and context["job"].is_waiting:
        return render(request, "models/training.html", context)
    return HttpResponseClientRefresh()


def detail(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    context: dict[str, Any] = {"version": version, "card": model_card(version.manifest)}
    if version.origin == ModelVersion.Origin.SHIPPED and not version.activated_at:
        context["why_switch"] = against_its_start(version.manifest)
    if request.user.is_reviewer:
        with exposure.disclosing_all(request.user):
            context |= {
                "at_site": at_this_site(version),
                "unscored": backfill.unscored_by(version.pk).count(),
                "scoring_past": backfill.under_way(version),
                "history": AuditEvent.objects.filter(model=version.name).select_related("user"),
                **_against_baseline(request, version),
            }
    if losses := version.manifest.get("adaptation", {}).get("losses"):
        context["learning_chart"] = charts.learning(losses, charts.SCREEN)
    return render(request, "models/detail.html", context)


def _against_baseline(request: Request, version: ModelVersion) -> dict[str, Any]:
    baseline = version.parent if version.active else ModelVersion.objects.filter(active=True).first()
    if not baseline:
        return {}
    compared = comparison.compare(version, baseline)
    shown = compared.changes[:CHANGES_SHOWN]
    cases = visible_cases(request).in_bulk([change.case_id for change in shown])
    return {
        "comparison": compared,
        "changes": [(change, cases[change.case_id]) for change in shown if change.case_id in cases],
        "refused": registry.is_refused(version),
    }


@for_admins
@require_POST
def activate(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    with reporting_outcome(request, f"{version} now scores new films. Earlier results stay as they were."):
        registry.activate(request.user, version)
    return redirect("models")


@for_admins
@require_POST
def score_past(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    (backfill.stop if "stop" in request.POST else backfill.start)(request.user, version)
    return redirect(version)
