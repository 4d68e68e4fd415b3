"""The case list. Its filters are in the URL."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from more_itertools import first

from classifier import filters
from classifier.filters.cases import BY_RESULT
from classifier.filters.leaders import UNRANKED
from classifier.identifiers import fold
from classifier.models import Case, CaseQuerySet, Upload
from classifier.services import blinding
from classifier.services.cases import erasure, searches
from classifier.services.reading import objections
from classifier.services.shared import counting
from classifier.views import menu
from classifier.views.common import Request, page_of, visible_cases
from classifier.views.forms import ChosenCasesForm, SearchForm
from classifier.views.repeats import once

SUGGESTIONS = 50
SUGGESTED_FROM = 2000
NOTICES = 10
OPPOSITE = {"lt": "gt", "gt": "lt"}
WITHOUT_A_FIELD = (
    "search",
    "alert",
    "reference",
    "target",
    "blind",
    "samples",
    "standing",
    "row",
    "column",
    "errors_only",
    "disagreements",
    "actionable",
    "report_written",
    "without_disagreements",
)


@dataclass(frozen=True)
class Listing:
    chosen: filters.CaseFilter
    text: str
    cases: CaseQuerySet

    @classmethod
    def of(cls, request: Request) -> "Listing":
        cases, key = visible_cases(request), request.GET.get("search")
        text = searches.recall(request.user, key) if key else ""
        if key:
            cases = searches.search(cases, request.user, text) if text else cases.none()
        chosen = filters.CaseFilter(request.GET, cases, request=request, also=("page", "search"))
        return cls(chosen, text, chosen.qs if chosen.is_valid() else cases.none().order_by("pk"))

    def present(self, cases: list[Case]) -> None:
        if self.chosen.is_valid():
            self.chosen.cohort_of(self.cases).present(cases)

    def neighbours(self, case: Case) -> tuple[Case | None, Case | None]:
        """Return the cases before and after this one, even if a correction has just taken it off the list."""
        if not self.chosen.is_valid():
            return None, None
        if (order := self.chosen.chosen["order"]) in BY_RESULT:
            case.rank = rank = self.chosen.rank_of(case)  # type: ignore[attr-defined]
            if order == "triage" and rank == UNRANKED:
                listed: Any = self.cases
                rest = listed.filter(rank=UNRANKED).order_by("pk")
                previous = rest.filter(pk__lt=case.pk).last()
                with_rank = listed.filter(rank__gt=UNRANKED)
                return previous or self._last_with_rank(with_rank), rest.filter(pk__gt=case.pk).first()
        later = Q(pk__in=[])
        for field in reversed(self.chosen.ordering):
            name, lookup = field.lstrip("-"), "lt" if field.startswith("-") else "gt"
            value = getattr(case, name)
            later = Q((f"{name}__{lookup}", value)) | (Q((name, value)) & later)
        others = self.cases.exclude(pk=case.pk)
        # The conditions on the first sort field are redundant, but let the database start its index scan at
        # this case.
        before = others.filter(~later, Q((f"{name}__{OPPOSITE[lookup]}e", value)))
        after = others.filter(later, Q((f"{name}__{lookup}e", value)))
        leading = self.chosen.leading
        is_leader = leading and self.cases.filter(leading, pk=case.pk).exists()
        previous = before.filter(leading).last() if is_leader else self._last_with_rank(before)
        return previous, first(self.chosen.for_paging(after)[0:1], None)

    def _last_with_rank(self, cases: CaseQuerySet) -> Case | None:
        return cases.filter(self.chosen.ranked or Q()).last()


def suggestions(request: Request) -> dict[str, list[str]]:
    """Return values to suggest in the text filters, taken from the latest cases."""
    fields = ("site", "device", "view")
    latest = list(visible_cases(request).order_by("-pk").values_list(*fields)[:SUGGESTED_FROM])
    return {fact: sorted({row[at] for row in latest} - {""})[:SUGGESTIONS] for at, fact in enumerate(fields)}


def _overruled_matches(request: Request, text: str) -> list[Upload]:
    """Return, for an admin, the uploads that were sent under this patient id by mistake.

    These are for patients who have no case of their own, so an ordinary search would not find them.
    """
    if not (text and request.user.is_admin):
        return []
    return erasure.overruled_arrivals(Upload.objects.filter(folded_patient_id=fold(text)))[:NOTICES]


def case_list(request: Request) -> HttpResponse:
    listing = Listing.of(request)
    disagreements = listing.chosen.is_valid() and listing.chosen.chosen["disagreements"]
    with listing.chosen.disclosing(request.user):
        cases = listing.cases.with_results().prefetch_related("uploads")
        page = page_of(request, listing.chosen.for_paging(cases), is_costly=disagreements)
        listing.present(blinding.disclose(request.user, page))
    hidden = [case for case in page if not case.disclosed]
    # Outside Disagreements, the mark would lead a blind reviewer to a biased sample that counts as routine.
    objections.mark(request.user, (case for case in page if case.disclosed or disagreements))
    context = {
        "listing": listing,
        "form": listing.chosen.form,
        "page": page,
        "suggestions": suggestions(request),
        "carried": [
            (name, value) for name in WITHOUT_A_FIELD for value in request.GET.getlist(name) if value
        ],
        "narrowed": any(value for name, value in request.GET.items() if name != "page"),
        "triage": request.GET.get("order") == "triage",
        "is_plain_triage": list(request.GET.items()) == menu.LISTS["triage"],
        "disagreements": disagreements,
        "any_waiting": any(case.is_waiting for case in page),
        "hidden": hidden,
        "withheld": Case.objects.withheld_from(request.user).order_by("-pk")[:NOTICES],
        "overruled": _overruled_matches(request, listing.text),
        "not_searched": listing.text and searches.what_blinding_hid(request.user, listing.text),
        # An admin must be able to erase a patient even while reading them blind.
        "erasable": searches.hidden_matches(request.user, listing.text)[:NOTICES]
        if listing.text and request.user.is_admin
        else [],
        "by_result": blinding.closes_cases(request.user) and filters.looks_at_results(request.GET),
        "all_hidden": counting.count(
            blinding.closed_among(listing.cases, request.user), is_costly=disagreements
        )
        if hidden and page.has_other_pages()
        else None,
    }
    return render(request, "cases/list.html", context, status=200 if listing.chosen.is_valid() else 400)


@require_POST
def search(request: Request) -> HttpResponse:
    form, query = SearchForm(request.POST), request.GET.copy()
    query.pop("search", None)
    query.pop("page", None)
    if form.is_valid() and form.cleaned_data["text"]:
        query["search"] = searches.remember(request.user, form.cleaned_data["text"])
    return redirect(reverse("cases", query=query))


@require_POST
@once
def reveal_list(request: Request) -> HttpResponse:
    """Show the results of the cases that the form names, or of the whole list if its size has not changed."""
    hidden, form = (
        blinding.closed_among(Listing.of(request).cases, request.user),
        ChosenCasesForm(request.POST),
    )
    if "all" in request.POST and request.POST["all"] != str(hidden.count()):
        messages.error(
            request, "The list has changed, so no result was shown. Check the count and try again."
        )
    elif form.is_valid():
        chosen = hidden if "all" in request.POST else hidden.with_id(*form.cleaned_data["cases"])
        count = blinding.reveal(request.user, chosen)
        messages.success(
            request, f"Results shown: {count}. Your reads of these cases will not count as blind."
        )
    return redirect(reverse("cases", query=request.GET))
