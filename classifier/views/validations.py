"""Planning a validation, and leading it."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from classifier.filters import CohortFilter, selection_of
from classifier.filters.cohorts import PLAN_FILTERS
from classifier.models import Case, Finding, Validation
from classifier.services import blinding
from classifier.services.metrics.cohort import Standing
from classifier.services.shared.errors import Refusal
from classifier.services.validations import conduct, data, listing, plans, readiness, references, reports
from classifier.views.case_list import suggestions
from classifier.views.common import Request, for_reviewers, page_of, reporting_outcome, require
from classifier.views.forms import ReasonForm
from classifier.views.plan_forms import ExclusionForm, PlanForm, ReassignForm
from classifier.views.repeats import once

USUAL_CRITERIA = [{"metric": each, "above": 0.8, "expected": 0.9} for each in ("sensitivity", "specificity")]


def _led(request: Request, pk: int) -> Validation:
    validation = get_object_or_404(Validation, pk=pk)
    require(validation.is_led_by(request.user))
    return validation


@for_reviewers
def validation_list(request: Request) -> HttpResponse:
    context = {
        "page": page_of(request, Validation.objects.select_related("lead")),
        "has_samples": Case.objects.filter(is_sample=True).exists(),
    }
    return render(request, "validations/list.html", context)


@for_reviewers
@once
def plan(request: Request, pk: int | None = None) -> HttpResponse:
    """Create or edit a plan.

    A new plan takes its filters and target from the URL, as set by the dashboard.
    """
    validation = _led(request, pk) if pk else Validation(criteria=USUAL_CRITERIA)
    if not pk and Finding.objects.filter(code=request.GET.get("target", "").replace("\0", "")).exists():
        validation.targets = [request.GET["target"]]
    if validation.started_at:
        messages.error(request, plans.LOCKED)
        return redirect(validation)
    given, query = request.POST or request.GET or QueryDict(validation.filters), QueryDict(mutable=True)
    for name in PLAN_FILTERS:
        query.setlist(name, [value for value in given.getlist(name) if value])
    chosen, form = CohortFilter(query, Case.objects.none()), PlanForm(request.POST or None, validation)
    if form.is_valid() and chosen.is_valid():
        validation.filters = query.urlencode()
        with reporting_outcome(request):
            if form.keep(request.user):
                return redirect(validation)
    context = {
        "validation": validation,
        "form": form,
        "filters": [chosen.form[name] for name in PLAN_FILTERS],
        "suggestions": suggestions(request),
    }
    return render(request, "validations/plan.html", context)


@for_reviewers
def detail(request: Request, pk: int) -> HttpResponse:
    validation, user = get_object_or_404(Validation, pk=pk), request.user
    context: dict[str, Any] = {"validation": validation, "leads": validation.is_led_by(user)}
    if not validation.started_at:
        selection = selection_of(validation.filters)
        drawn = plans.draw(validation, selection)
        sizes = plans.sizes(validation, drawn.films_a_patient)
        ready = readiness.of(validation, drawn)
        context |= {
            "plan": plans.in_words(validation, selection),
            "flow": drawn.flow,
            "sizes": sizes,
            "underpowered": sum(needed > len(drawn.cases) for _, needed in sizes),
            "people": plans.people_of(validation),
            "ready": ready,
            "lacking_scores": ready.lacking_scores(validation.versions.defer("manifest"), len(drawn.cases)),
        }
        return render(request, "validations/draft.html", context)
    is_blind = blinding.is_blind_to(user, validation)
    context |= validation.locked | {
        "own": blinding.blind_in(user).filter(validation=validation).first(),
        "is_blind": is_blind,
        "progress": conduct.progress(validation, user),
        "is_read": not is_blind and conduct.is_read(validation),
        "reports": validation.reports.defer("body", "figures").select_related("user", "withdrawal"),
        "unused": context["leads"] and not is_blind and references.unused(validation),
        "update_form": ReasonForm(prefix="update"),
        "amendments": validation.amendments.select_related("user"),
        "exclusion_form": ExclusionForm(prefix="exclude"),
        "reassign_form": ReassignForm(None, validation),
        "stop_form": ReasonForm(prefix="stop"),
    }
    return render(request, "validations/detail.html", context)


@for_reviewers
def cohort(request: Request, pk: int) -> HttpResponse:
    validation = _led(request, pk)
    if not validation.started_at:
        return redirect(validation)
    page, names = (
        page_of(request, listing.cohort_of(validation, request.user), 50),
        {Standing.COUNTED.value: "Counted", **data.LEFT_OUT},
    )
    cases = Case.objects.filter(uuid__in=[each.case for each in page]).in_bulk(field_name="uuid")
    rows = [
        (each, cases.get(each.case), [names[standing] for standing in each.standings.values()])
        for each in page
    ]
    return render(request, "validations/cohort.html", {"validation": validation, "page": page, "rows": rows})


def _given(form: Any) -> dict[str, Any]:
    if not form.is_valid():
        name, errors = next(iter(form.errors.items()))
        raise Refusal(f"{form[name].label}: {errors[0]}")
    return form.cleaned_data


@for_reviewers
@require_POST
@once
def act(request: Request, pk: int) -> HttpResponse:
    """Perform the action that the lead chose, which is named by the form's `do` field."""
    validation, user, sent = _led(request, pk), request.user, request.POST
    with reporting_outcome(request):
        match sent.get("do"):
            case "start":
                plans.start(user, validation, selection_of(validation.filters))
            case "discard":
                plans.discard(validation)
                return redirect("validations")
            case "exclude":
                conduct.exclude(user, validation, **_given(ExclusionForm(sent, prefix="exclude")))
            case "include":
                conduct.include(user, validation, **_given(ExclusionForm(sent, prefix="exclude")))
            case "update":
                conduct.update_references(user, validation, **_given(ReasonForm(sent, prefix="update")))
            case "reassign":
                conduct.reassign(user, validation, **_given(ReassignForm(sent, validation)))
            case "stop":
                conduct.close(user, validation, **_given(ReasonForm(sent, prefix="stop")))
            case "freeze":
                return redirect(reports.freeze(user, validation))
    return redirect("validation-cohort", pk) if "from_cohort" in sent else redirect(validation)


@for_reviewers
@require_POST
@once
def example(request: Request) -> HttpResponse:
    with reporting_outcome(request):
        return redirect(reports.example(request.user, selection_of(str(reports.EXAMPLE["filters"]))))
    return redirect("validations")
