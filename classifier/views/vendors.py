"""An admin's pages for vendors' products: what each sends, and how that maps to the site's findings."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path

from classifier.models import Finding, ModelVersion, VendorConcept, VendorProduct
from classifier.services.shared.errors import Refusal
from classifier.services.vendors import mapping, overview, products
from classifier.views.common import Request, for_admins, is_stale, mark_of, page_of

SECONDS_IN_A_REQUEST = 2
STALE = f"{mapping.STALE} This is the mapping as it is now."


class RulesForm(forms.Form):
    unmentioned_is_absent = forms.BooleanField(
        label="A finding that a report does not mention is absent",
        required=False,
        help_text="Tick this if the product lists only what it finds. Otherwise such images are not counted.",
    )
    suspected_is_positive = forms.BooleanField(
        label="“Suspected” counts as positive",
        required=False,
        help_text="Where the product also gives a score, the threshold decides instead.",
    )


class ConceptForm(forms.Form):
    finding = forms.TypedChoiceField(required=False, empty_value=None)
    lowest = forms.FloatField(label="Lowest score", required=False)
    highest = forms.FloatField(label="Highest score", required=False)
    threshold = forms.FloatField(label="Positive from", required=False)

    def __init__(self, data: Any, concept: VendorConcept, initial: mapping.Choice, findings: Any) -> None:
        super().__init__(data, prefix=str(concept.pk), initial=initial._asdict())
        self.concept = concept
        self.fields["finding"].choices = [("", "Not used"), *findings]  # type: ignore[attr-defined]

    def clean(self) -> None:
        if not self.errors and (fault := mapping.Choice(**self.cleaned_data).fault):
            raise forms.ValidationError(fault)


def mapping_of(request: Request, version: ModelVersion) -> dict[str, Any]:
    return {"product": overview.all_products().filter(version=version).first()}


@for_admins
def product_list(request: Request) -> HttpResponse:
    unmatched, page = overview.unmatched_counts(), page_of(request, overview.unlinked())
    context = {
        "rows": [(each, unmatched.get(each.pk, 0), overview.to_do(each)) for each in overview.all_products()],
        "page": page,
        "unlinked": overview.with_their_cases(request.user, list(page)),
    }
    return render(request, "vendors/overview.html", context)


def _choices(product: VendorProduct) -> dict[str, mapping.Choice]:
    return {each.key: mapping.choice_of(each) for each in product.concepts.all()}


@for_admins
def product_mapping(request: Request, pk: int) -> HttpResponse:
    product = get_object_or_404(overview.all_products(), pk=pk)
    data, mark = request.POST or None, mark_of(product.mapped_at)
    # Until this software version's mapping is saved, the page proposes the previous one's.
    earlier = None if product.mapped_at else products.predecessor_of(product)
    proposed = _choices(product) | (_choices(earlier) if earlier else {})
    if data and is_stale(request, mark):
        messages.error(request, STALE)
        return redirect(product)
    findings = list(Finding.objects.values_list("code", "name"))
    rules = RulesForm(
        data, initial={name: getattr(earlier or product, name) for name in RulesForm.base_fields}
    )
    # A concept that has arrived since the page was opened is left as it is.
    rows = [
        ConceptForm(
            data if f"{each.pk}-finding" in request.POST else None, each, proposed[each.key], findings
        )
        for each in product.concepts.all()
    ]
    if rules.is_valid() and not any(row.errors for row in rows):
        choices = {row.concept.key: mapping.Choice(**row.cleaned_data) for row in rows if row.is_bound}
        try:
            mapping.save(request.user, product, choices, **rules.cleaned_data)
        except Refusal as refusal:
            rules.add_error(None, str(refusal))
        else:
            mapping.go_on(SECONDS_IN_A_REQUEST)
            messages.success(request, f"The mapping of {product} has been saved.")
            return redirect("vendors")
    context = {
        "product": product,
        "earlier": earlier,
        "rules": rules,
        "rows": [
            (row, overview.range_seen(request.user, row.concept), _has_scale(row, proposed)) for row in rows
        ],
        "mark": mark,
    }
    return render(request, "vendors/mapping.html", context)


def _has_scale(row: ConceptForm, proposed: dict[str, mapping.Choice]) -> bool:
    return bool(row.concept.numbers_seen) or proposed[row.concept.key].threshold is not None


urlpatterns: list[URLPattern] = [
    path("vendors/", product_list, name="vendors"),
    path("vendors/<int:pk>/", product_mapping, name="vendor"),
]
