"""The filters that choose what the metrics are of."""

from collections.abc import Collection, Iterator
from datetime import date
from functools import reduce
from operator import or_
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q
from django.http import QueryDict

from classifier.filters.fields import (
    AnyChoice,
    AnyDate,
    AnyId,
    AnyText,
    FlagFilter,
    Repeated,
    StrictForm,
    TargetFilter,
    VersionFilter,
)
from classifier.labels import CLASSES, COVID19, POSITIVE_CLASSES
from classifier.models import Alert, Case, CaseQuerySet, Finding, ModelVersion
from classifier.services.metrics.cohort import Cohort, Source, default_target
from classifier.services.metrics.columns import AGE_BANDS
from classifier.services.validations.plans import Selection

PLAN_FILTERS = (
    "date_from",
    "date_to",
    "batch",
    "alert",
    "site",
    "device",
    "view",
    "sex",
    "age_band",
    "samples",
)


def target_choices() -> list[tuple[str, str]]:
    return [(CLASSES, "Three classes"), *Finding.objects.values_list("code", "name")]


class CohortForm(StrictForm):
    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        version, target = given.get("version"), given.get("target") or CLASSES
        if given.get("reference") == "pcr":
            if target not in (CLASSES, COVID19):
                self.add_error("target", "PCR is a reference for COVID-19 alone.")
            given["blind"], target = False, COVID19
        if target == CLASSES:
            target = default_target(version)
        elif version and target not in version.findings:
            self.add_error("version", f"{version} has no scores for {Finding.objects.get(code=target)}.")
        elif not version and target not in POSITIVE_CLASSES:
            # A case's own result says nothing about this finding, so take the newest model that does.
            given["version"] = (
                ModelVersion.objects.defer("manifest").filter(thresholds__has_key=target).first()
            )
        given["target"] = target


class CohortFilter(filters.FilterSet):
    date_from = AnyDate(method="since", label="From", widget=forms.DateInput({"type": "date"}))
    date_to = AnyDate(method="until", label="To", widget=forms.DateInput({"type": "date"}))
    version = VersionFilter(
        queryset=ModelVersion.objects.defer("manifest"),
        to_field_name="name",
        method="shapes_cohort",
        label="Model version",
        empty_label="As each case shows",
    )
    batch = AnyId(method="in_batch", label="Batch", min_value=1, max_value=2**31)
    alert = AnyId(method="of_alert", label="Alert", min_value=1, max_value=2**31)
    site = AnyText("site", "in", label="Site", widget=forms.TextInput({"list": "known-site"}))
    device = AnyText("device", "in", label="Device", widget=forms.TextInput({"list": "known-device"}))
    view = AnyText("view", "in", label="View", widget=forms.TextInput({"list": "known-view"}))
    sex = AnyChoice(
        "sex", "in", choices=[("F", "Female"), ("M", "Male"), ("O", "Other")], label="Sex", empty_label="Any"
    )
    age_band = AnyChoice(
        choices=[(band, band) for band in AGE_BANDS], method="in_age_band", label="Age", empty_label="Any"
    )
    reference = filters.ChoiceFilter(
        choices=[("label", "Confirmed label"), ("pcr", "PCR")],
        method="shapes_cohort",
        label="Reference",
        empty_label=None,
    )
    target = TargetFilter(method="shapes_cohort", label="Target", empty_label=None)
    blind = FlagFilter(method="shapes_cohort", label="Blind reads only")
    samples = FlagFilter(method="shapes_cohort", label="Public samples")

    class Meta:
        model = Case
        form = CohortForm
        fields: list[str] = []

    def __init__(self, *args: Any, also: Collection[str] = ("page", "page_size"), **options: Any) -> None:
        super().__init__(*args, **options)
        self.form.also = also
        self.form.fields["target"].choices = target_choices()

    def shapes_cohort(self, cases: CaseQuerySet, *_: Any) -> CaseQuerySet:
        """Such a filter changes what is counted and how: see `cohort`."""
        return cases

    def since(self, cases: CaseQuerySet, _: str, days: list[date]) -> CaseQuerySet:
        return cases.filter(date__gte=min(days))

    def until(self, cases: CaseQuerySet, _: str, days: list[date]) -> CaseQuerySet:
        return cases.filter(date__lte=max(days))

    def in_batch(self, cases: CaseQuerySet, _: str, batches: list[int]) -> CaseQuerySet:
        return cases.in_batch(*batches)

    def of_alert(self, cases: CaseQuerySet, _: str, alerts: list[int]) -> CaseQuerySet:
        return cases.filter(pk__in=Alert.cases.through.objects.filter(alert__in=alerts).values("case"))

    def in_age_band(self, cases: CaseQuerySet, _: str, bands: list[str]) -> CaseQuerySet:
        return cases.filter(reduce(or_, (Q(age__range=AGE_BANDS[band]) for band in bands)))

    @property
    def chosen(self) -> dict[str, Any]:
        self.is_valid()
        return self.form.cleaned_data

    def cohort_of(self, cases: CaseQuerySet) -> Cohort:
        chosen = self.chosen
        by_reads = Source.BLIND if chosen["blind"] else Source.CONFIRMED
        source = Source.PCR if chosen["reference"] == "pcr" else by_reads
        return Cohort(cases, chosen["version"], chosen["target"], source)

    @property
    def cohort(self) -> Cohort:
        return self.cohort_of(self.qs.filter(is_sample=self.chosen["samples"]))

    def in_words(self) -> Iterator[tuple[str, str]]:
        for name in CohortFilter.base_filters:
            value, field = self.chosen.get(name), self.form.fields[name]
            if value and (name, value) not in (("reference", "label"), ("target", CLASSES)):
                names = (
                    dict(field.choices)
                    if name in ("sex", "reference", "target")
                    else {True: "Yes"}
                    if value is True
                    else {}
                )
                values = value if isinstance(field.widget, Repeated) else [value]
                yield str(field.label), " or ".join(str(names.get(each, each)) for each in values)


def selection_of(query: str) -> Selection:
    """A validation's filters, over all of the site's cases. They look at no result or label."""
    asked = QueryDict(query)
    if unknown := asked.keys() - set(PLAN_FILTERS):
        raise forms.ValidationError({"filters": f"A cohort cannot be chosen by {min(unknown)[:40]}."})
    chosen = CohortFilter(asked, Case.objects.all())
    if not chosen.is_valid():
        raise forms.ValidationError(
            {"filters": [f"{name}: {errors[0]}" for name, errors in chosen.errors.items()]}
        )
    return Selection(chosen.cohort.selected, list(chosen.in_words()))
