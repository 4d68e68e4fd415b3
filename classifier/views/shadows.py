"""Scoring by models other than the active one."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.views.decorators.http import require_POST

from classifier.models import ModelVersion
from classifier.services.worker import backfill
from classifier.views.common import Request, for_admins, reporting_outcome


def scoring_by(version: ModelVersion) -> dict[str, Any]:
    return {"unscored": backfill.unscored_by(version.pk).count(), "scoring_past": backfill.under_way(version)}


@for_admins
@require_POST
def score_past(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion, pk=pk)
    with reporting_outcome(request):
        (backfill.stop if "stop" in request.POST else backfill.start)(request.user, version)
    return redirect(version)


urlpatterns = [path("models/<int:pk>/score-past/", score_past, name="score-past")]
