"""Scoring by models other than the active one."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.views.decorators.http import require_POST

from classifier.models import ModelVersion
from classifier.services.worker import backfill, shadows
from classifier.views.common import Request, for_admins, reporting_outcome


def scoring_by(version: ModelVersion) -> dict[str, Any]:
    if not version.kind.scores_images:
        return {}
    return {
        "unscored": backfill.unscored_by(version.pk).count(),
        "scoring_past": backfill.under_way(version),
        "shadow_queue": shadows.queue_of(version),
    }


@for_admins
@require_POST
def score_past(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    with reporting_outcome(request):
        (backfill.stop if "stop" in request.POST else backfill.start)(request.user, version)
    return redirect(version)


@for_admins
@require_POST
def switch_shadow(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    with reporting_outcome(request):
        shadows.switch(request.user, version, on="stop" not in request.POST)
    return redirect(version)


@for_admins
@require_POST
def retry_scoring(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    with reporting_outcome(request):
        shadows.retry(request.user, version)
    return redirect(version)


urlpatterns = [
    path("models/<int:pk>/score-past/", score_past, name="score-past"),
    path("models/<int:pk>/shadow/", switch_shadow, name="switch-shadow"),
    path("models/<int:pk>/retry/", retry_scoring, name="retry-scoring"),
]
