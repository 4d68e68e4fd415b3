"""Filters that select the cases, model version and reference from which metrics are calculated."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date
from functools import cached_property, reduce
from operator import or_
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import F, Q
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
from classifier.labels import CLASSES, COVID19, PNEUMONIA, POSITIVE_CLASSES
from classifier.models import Alert, Case, CaseQuerySet, Finding, ModelVersion, Read
from classifier.services import blinding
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
    "report_written",
    "samples",
)


def target_choices() -> list[tuple[str, str]]:
    return [(CLASSES, "Three classes"), *Finding.objects.values_list("code", "name")]


class CohortForm(StrictForm):
    is_for_reviewer = True

    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        # A clinician could otherwise learn what anyone's report says, by typing its accession number.
        uses_reports = (
            given.get("reference") == "report" or given.get("report_written") or given.get("disagreements")
        )
        if uses_reports and not self.is_for_reviewer:
            self.add_error("reference", "Only reviewers and admins can filter by radiology report.")
        version, target = given.get("version"), given.get("target") or CLASSES
        if given.get("reference") == "pcr":
            if target not in (CLASSES, COVID19):
                self.add_error("target", "PCR can be the reference only when the target is COVID-19.")
            given["blind"], target = False, COVID19
        if given.get("reference") == "report":
            given["blind"] = False
        if target == CLASSES:
            target = default_target(version)
            if target == CLASSES and (given.get("reference") == "report" or given.get("disagreements")):
                target = PNEUMONIA  # A report does not give one of the three classes.
        elif version and target not in version.findings:
            self.add_error("version", f"{version} has no scores for {Finding.objects.get(code=target)}.")
        elif not version and target not in POSITIVE_CLASSES and self.is_for_reviewer:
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
        method="of_version",
        label="Model version",
        empty_label="Shown to clinicians",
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
        choices=[("label", "Confirmed label"), ("pcr", "PCR"), ("report", "Radiology report")],
        method="shapes_cohort",
        label="Reference",
        empty_label=None,
    )
    report_written = filters.ChoiceFilter(
        choices=[
            ("before", "Without our result in the PACS"),
            ("after", "After our result reached the PACS"),
        ],
        method="with_report_written",
        label="Report written",
        empty_label="Any time",
    )
    without_disagreements = FlagFilter(method="not_chosen", label="Leave out reads from Disagreements")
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
        self.form.is_for_reviewer = not self.request or self.request.user.is_reviewer

    def shapes_cohort(self, cases: CaseQuerySet, *_: Any) -> CaseQuerySet:
        """Return the cases unchanged, for filters that affect how cases are counted.

        These filters are applied later, in `cohort_of` or `filter_queryset`.
        """
        return cases

    def of_version(self, cases: CaseQuerySet, _: str, version: ModelVersion) -> CaseQuerySet:
        """Keep the cases whose displayed result came from this version, if the user is a clinician.

        A reviewer keeps every case here, because `cohort_of` gives them the chosen version's results.
        """
        return cases if self.form.is_for_reviewer else cases.filter(result__version=version)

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

    def with_report_written(self, cases: CaseQuerySet, _: str, when: str) -> CaseQuerySet:
        if when == "after":
            return cases.filter(reported__written_at__gte=F("sent_at"))
        return cases.filter(
            Q(sent_at=None) | Q(reported__written_at__lt=F("sent_at")), reported__isnull=False
        )

    def not_chosen(self, cases: CaseQuerySet, _: str, wanted: bool) -> CaseQuerySet:
        return cases.exclude(pk__in=Read.objects.of_disagreements().values("case")) if wanted else cases

    @property
    def chosen(self) -> dict[str, Any]:
        self.is_valid()
        return self.form.cleaned_data

    def cohort_of(self, cases: CaseQuerySet) -> Cohort:
        chosen = self.chosen
        by_reads = Source.BLIND if chosen["blind"] else Source.CONFIRMED
        source = {"pcr": Source.PCR, "report": Source.REPORT}.get(chosen["reference"], by_reads)
        version = chosen["version"] if self.form.is_for_reviewer else None
        return Cohort(cases, version, chosen["target"], source, open_only=True)

    @property
    def cohort(self) -> Cohort:
        return self.cohort_of(self.qs.filter(is_sample=self.chosen["samples"]))

    @cached_property
    def pooled(self) -> Cohort:
        """Return the cohort to use for aggregate metrics, which identify no individual case.

        When the reference is the radiology report, it also includes cases whose results are hidden from a
        blind reader, provided that there are enough of them for no single result to be inferred.
        """
        cohort = self.cohort
        whole = replace(cohort, open_only=False)
        return whole if cohort.by_report and blinding.can_pool(whole.counted) else cohort

    def in_words(self) -> Iterator[tuple[str, str]]:
        for name in CohortFilter.base_filters:
            value, field = self.chosen.get(name), self.form.fields[name]
            if value and (name, value) not in (("reference", "label"), ("target", CLASSES)):
                names = (
                    dict(field.choices)
                    if name in ("sex", "reference", "report_written", "target")
                    else {True: "Yes"}
                    if value is True
                    else {}
                )
                values = value if isinstance(field.widget, Repeated) else [value]
                yield str(field.label), " or ".join(_in_words(each, names) for each in values)


def _in_words(value: Any, names: dict[Any, Any]) -> str:
    return value.label if isinstance(value, ModelVersion) and value.title else str(names.get(value, value))


def selection_of(query: str) -> Selection:
    """Return the cases that a validation's filter query selects, from all of the site's cases.

    Raise `ValidationError` if a filter is invalid or not in `PLAN_FILTERS`. None of the permitted filters
    depends on a model's result or on a label.
    """
    asked = QueryDict(query)
    if unknown := asked.keys() - set(PLAN_FILTERS):
        raise forms.ValidationError({"filters": f"A cohort cannot be chosen by {min(unknown)[:40]}."})
    chosen = CohortFilter(asked, Case.objects.all())
    if not chosen.is_valid():
        raise forms.ValidationError(
            {"filters": [f"{name}: {errors[0]}" for name, errors in chosen.errors.items()]}
        )
    return Selection(chosen.cohort.selected, list(chosen.in_words()))
