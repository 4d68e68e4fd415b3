"""Pages that compare models."""

from typing import Any

from django.urls import URLPattern

from classifier.models import ModelVersion
from classifier.services import blinding
from classifier.services.metrics import comparison
from classifier.views.common import Request, visible_cases

CHANGES_SHOWN = 100


def against_baseline(request: Request, version: ModelVersion) -> dict[str, Any]:
    if not (baseline := comparison.baseline_for(version)):
        return {}
    compared = comparison.compare(version, baseline, request.user)
    shown = compared.changes[:CHANGES_SHOWN]
    cases = visible_cases(request).in_bulk([change.case_id for change in shown])
    return {
        "comparison": compared,
        "changes": [(change, cases[change.case_id]) for change in shown if change.case_id in cases],
        # It goes by every held-out label, so a blind reader learns it only by trying.
        "refused": not blinding.blind_in(request.user).exists() and comparison.is_refused(version),
    }


urlpatterns: list[URLPattern] = []
