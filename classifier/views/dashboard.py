"""The dashboard's tabs, which share one set of filters."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from classifier.filters import CohortFilter
from classifier.labels import CLASSES, POSITIVE_CLASSES
from classifier.models import Case, CaseReport, ModelVersion, Report, Status
from classifier.services import blinding
from classifier.services.cases import samples
from classifier.services.metrics import kept, reports
from classifier.services.metrics.cohort import NO_NUMBERS, Cohort
from classifier.services.metrics.headline import headline
from classifier.services.metrics.scores import curves_of, decision, versions_behind
from classifier.services.metrics.subgroups import breakdown
from classifier.services.monitoring import alerts
from classifier.services.reading import worklist
from classifier.services.shared import counting
from classifier.stats import charts
from classifier.views.case_list import suggestions
from classifier.views.common import (
    Request,
    for_admins,
    for_reviewers,
    page_of,
    visible_cases,
)
from classifier.views.empty import NO_CASES, NO_MATCH, NO_SAMPLES, why_empty
from classifier.views.forms import OperatingPointForm, ReportForm
from classifier.views.repeats import once

RESULTS_SHOWN = 10
ERRORS_SHOWN = 25
ALERTS_SHOWN = 3
MODELS_OFFERED = 6
Context = dict[str, Any]


def _headline(request: Request, cohort: Cohort) -> Context:
    """Return the main figures, from the cache if the request is for all of a large site's cases."""
    is_whole_site = _filters_only(request).keys() <= {"target", "reference"} and "now" not in request.GET
    is_whole_site = is_whole_site and not blinding.blind_in(request.user).exists()
    counted, at = (is_whole_site and kept.recall(cohort.target, cohort.source)) or (headline(cohort), None)
    return {"headline": counted, "counted_at": at}


def _overview(request: Request, cohort: Cohort) -> Context:
    context = _headline(request, cohort)
    context["to_read"] = counting.count(worklist.awaiting(request.user))
    context["trend_charts"] = context["headline"].trend.charts()
    if request.htmx.target != "figures":
        is_own_result = cohort.follows_from_label and cohort.is_scored_here
        has_result = Q(status=Status.SCORED) if is_own_result else Q(chosen__isnull=False)
        scored: Any = cohort.with_results.filter(has_result).order_by("-pk")
        context["page"] = page = page_of(
            request, scored.with_results().prefetch_related("uploads"), RESULTS_SHOWN
        )
        cohort.present(blinding.disclose(request.user, page))
    return context


def _whose_scores(cohort: Cohort) -> Context:
    """Return the versions that gave the measured scores, and the active version if it is not among them.

    They can differ because a case keeps its first result when another version is activated.
    """
    versions = versions_behind(cohort)
    active = None if cohort.version else ModelVersion.objects.filter(active=True).defer("manifest").first()
    return {"scored_by": versions, "unmeasured_active": None if active in versions else active}


def _curves(request: Request, cohort: Cohort) -> Context:
    curves = curves_of(cohort)
    drawn = reports.curve_charts(curves, charts.SCREEN) if curves.n else {}
    return {"curves": curves, "charts": drawn, **_whose_scores(cohort)}


def _subgroups(request: Request, cohort: Cohort) -> Context:
    groups = breakdown(cohort)
    return {
        "breakdown": groups,
        "charts": reports.trend_chart(groups, charts.SCREEN) if groups.periods else {},
    }


def _threshold(request: Request, cohort: Cohort) -> Context:
    context = _whose_scores(replace(cohort, target=cohort.finding))
    own = next((version.threshold_for(cohort.finding) for version in context["scored_by"]), None)
    form = OperatingPointForm(
        {
            "threshold": 50 if own is None else f"{round(100 * own, 1):g}",
            "prevalence": 10,
            **request.GET.dict(),
        }
    )
    if not form.is_valid():
        return context | {"point": form}
    threshold, prevalence = (form.cleaned_data[name] / 100 for name in ("threshold", "prevalence"))
    return context | {"point": form, "decision": decision(cohort, threshold, prevalence)}


def _errors(request: Request, cohort: Cohort) -> Context:
    confidence = cohort.results.confidence
    errors = cohort.errors.filter(cohort.is_shown).annotate(confidence=confidence, score=cohort.results.score)
    shown = list(errors.order_by("-confidence", "-pk")[:ERRORS_SHOWN])
    return {"errors": blinding.disclose(request.user, shown)}


def _reports(request: Request, cohort: Cohort) -> Context:
    frozen = Report.objects.select_related("user", "withdrawal").defer("body", "figures")
    return {"report_form": ReportForm(), "page": page_of(request, frozen)}


TABS: dict[str, tuple[str, Callable[[Request, Cohort], Context]]] = {
    "overview": ("Overview", _overview),
    "classes": ("By class", _headline),
    "curves": ("ROC and calibration", _curves),
    "subgroups": ("Time and subgroups", _subgroups),
    "threshold": ("Threshold", _threshold),
    "errors": ("Errors", _errors),
    "reports": ("Export and reports", _reports),
}


def _filters_only(request: Request) -> QueryDict:
    query = QueryDict(mutable=True)
    for name in CohortFilter.base_filters:
        if values := [value for value in request.GET.getlist(name) if value]:
            query.setlist(name, values)
    return query


def _targets(cohort: Cohort, choices: Iterable[tuple[str, str]]) -> list[tuple[str, str, str | None]]:
    """Return the code and name of each target that a model scores, for the dashboard's buttons.

    The third item is the selected version's name if that version scores the target, and otherwise None.
    """
    scored = {code for each in ModelVersion.objects.values_list("thresholds", flat=True) for code in each}
    offered = {*POSITIVE_CLASSES, *scored, *[CLASSES] * (not cohort.by_report)}
    version = cohort.version
    return [
        (code, name, version.name if version and version.can_be_measured_on(code) else None)
        for code, name in choices
        if code == cohort.target or (not cohort.by_pcr and code in offered)
    ]


def _models(cohort: Cohort) -> list[tuple[ModelVersion, str]]:
    """Return the models to offer as buttons: shadow models, the newest external ones and the selected one.

    Each is paired with the current target, or with an empty string if it cannot be measured on that target.
    """
    beside = ModelVersion.objects.beside_active().defer("manifest").order_by("-shadow", "-pk")
    offered = dict.fromkeys([*beside[:MODELS_OFFERED], *filter(None, [cohort.version])])
    return [
        (each, cohort.target if each.can_be_measured_on(cohort.target) else "")
        for each in offered
        if not cohort.by_pcr or each.can_be_measured_on(cohort.target)
    ]


@for_reviewers
def dashboard(request: Request, tab: str = "overview") -> HttpResponse:
    if tab not in TABS:
        raise Http404
    chosen, query = (
        CohortFilter(
            request.GET, visible_cases(request), also=("page", "now", *OperatingPointForm.base_fields)
        ),
        _filters_only(request),
    )
    context: Context = {
        "tab": tab,
        "tabs": {name: title for name, (title, _) in TABS.items()},
        "form": chosen.form,
        "filters": query,
        "list_link": f"{reverse('cases')}?{query.urlencode()}{'&' if query else ''}",
        "suggestions": suggestions(request),
        "alerts": alerts.open_alerts()[:ALERTS_SHOWN],
        "has_reports": CaseReport.objects.exists(),
        "has_samples": Case.objects.filter(is_sample=True).exists(),
    }
    if not chosen.is_valid():
        return render(request, "dashboard/base.html", context, status=400)
    if chosen.chosen["samples"] and not context["has_samples"]:
        without_cases = NO_SAMPLES
    else:
        without_cases = NO_MATCH if query.keys() - {"target"} else NO_CASES
    context |= {
        "cohort": chosen.pooled,
        "in_words": list(chosen.in_words()),
        "samples": chosen.chosen["samples"],
        "targets": _targets(chosen.pooled, chosen.form.fields["target"].choices),
        "models": _models(chosen.pooled),
        # This needs a query, so it is passed uncalled. The template calls it only if the tab is empty.
        "why_empty": partial(why_empty, chosen.pooled, without_cases),
    }
    if tab in ("curves", "threshold") and not chosen.pooled.has_numbers:
        return render(request, "dashboard/no_numbers.html", context | {"reason": NO_NUMBERS})
    with blinding.disclosing_confirmed(request.user, *[chosen.pooled.target] * (tab != "reports")):
        context |= TABS[tab][1](request, chosen.pooled)
    return render(request, f"dashboard/{tab}.html", context)


@for_admins
@require_POST
@once
def remove_samples(request: Request) -> HttpResponse:
    messages.success(request, f"Samples removed: {samples.remove(request.user)}.")
    return redirect("dashboard")
