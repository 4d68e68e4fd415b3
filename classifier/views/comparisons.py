"""Pages that compare models."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import path

from classifier.filters.comparisons import DEFAULT_SENSITIVITY, ComparisonFilter
from classifier.labels import CLASSES
from classifier.models import CaseReport, Finding, ModelVersion
from classifier.services import blinding
from classifier.services.metrics import comparison, side_by_side
from classifier.services.metrics.cohort import Cohort
from classifier.services.metrics.side_by_side import SideBySide
from classifier.stats import charts
from classifier.views.case_list import suggestions
from classifier.views.common import Request, for_reviewers, page_of, visible_cases

CHANGES_SHOWN = 100
DISAGREEMENTS_SHOWN = 10


@for_reviewers
def compare(request: Request) -> HttpResponse:
    versions = list(ModelVersion.objects.defer("manifest").order_by("-active", "-pk"))
    if not (pair := side_by_side.suggested(versions)):
        return render(request, "comparisons/no_pair.html", {"versions": versions})
    query = _completed(request, versions, pair)
    chosen = ComparisonFilter(query, visible_cases(request), also=("page",))
    scored = {code for each in versions for code in each.findings}
    context: dict[str, Any] = {
        "form": chosen.form,
        "versions": versions,
        "ticked": query.getlist("version"),
        "findings": Finding.objects.filter(code__in=scored),
        "target": query.get("target"),
        "percent": f"{100 * chosen.chosen.get('sensitivity', DEFAULT_SENSITIVITY):g}",
        "suggestions": suggestions(request),
        "has_reports": CaseReport.objects.exists(),
    }
    if not chosen.is_valid():
        return render(request, "comparisons/compare.html", context, status=400)
    with blinding.disclosing_confirmed(request.user, chosen.cohort.target):
        found = chosen.compare()
    page = page_of(request, found.listed, DISAGREEMENTS_SHOWN)
    context |= {
        "cohort": chosen.cohort,
        "target": found.target,
        "query": query,
        "in_words": [each for each in chosen.in_words() if each[0] not in ("Finding", "Reference")],
        "found": found,
        "chart": _chart(found) if 0 < found.positives < found.n else "",
        "page": page,
        "disagreements": found.disclose(request.user, list(page)),
    }
    return render(request, "comparisons/compare.html", context)


def _completed(request: Request, versions: list[ModelVersion], pair: list[ModelVersion]) -> QueryDict:
    """Return the request's query, with a suggested choice of models and reference if it names no model."""
    query = request.GET.copy()
    if "version" in query:
        return query
    able = [each for each in versions if query.get("target") in each.findings]
    pair = side_by_side.suggested(able) or pair
    query.setlist("version", [each.name for each in pair])
    if "reference" not in query and CaseReport.objects.exists():
        confirmed = Cohort(visible_cases(request), pair[1], side_by_side.shared_findings(pair)[0]).counted
        if not confirmed.exists():
            query["reference"] = "report"
    return query


def _chart(found: SideBySide) -> str:
    models = found.ranking.models
    points = {each.name: (each.sensitivity.value or 0, each.specificity.value or 0) for each in models}
    return charts.rocs({each.name: each.roc for each in models}, charts.SCREEN, points)


def against_baseline(request: Request, version: ModelVersion) -> dict[str, Any]:
    """Return the template context that compares a version with its baseline.

    If a comparison prevents the version from being activated, the page shows that comparison instead of the
    usual one.
    """
    if not (baseline := comparison.baseline_for(version)):
        return {}
    with blinding.disclosing_confirmed(request.user, comparison.shared_target(version, baseline) or CLASSES):
        own = comparison.compare(version, baseline, request.user)
        # The activation check uses every label, including those hidden from a validation's readers. Such a
        # reader therefore learns its outcome only by trying to activate the version.
        refusal = None if blinding.blind_in(request.user).exists() else comparison.refusal(version)
    shown, active = refusal or own, comparison.active_version()
    changes = shown.changes[:CHANGES_SHOWN]
    cases = visible_cases(request).in_bulk([change.case_id for change in changes])
    is_plain = version.kind.can_be_active and not version.thresholds
    return {
        "comparison": own,
        "shown_comparison": shown,
        "changes": [(change, cases[change.case_id]) for change in changes if change.case_id in cases],
        "refused": bool(refusal),
        "threshold_in_use": active if active and active.thresholds and is_plain and not refusal else None,
    }


urlpatterns = [path("models/compare/", compare, name="compare")]
