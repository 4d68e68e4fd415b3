"""The one set of filters, read from a URL by pages, the API and exports. None identifies a patient."""

from collections.abc import Iterator, Mapping
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Case as Choice
from django.db.models import F, FloatField, Q, QuerySet, When
from django.db.models.functions import Greatest
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field

from classifier.labels import LABELS, RESULT_NAMES
from classifier.models import AnnotatedCases, Answer, Case, CaseQuerySet, ModelVersion, Status
from classifier.services.metrics.cohort import AGE_BANDS, NOT_COVID19, Cohort, Standing

MATRIX_LABELS = [(label, label) for label in (*LABELS, NOT_COVID19)]
ORDERINGS = {
    "newest": ["-pk"],
    "oldest": ["pk"],
    "date": ["-date", "-pk"],
    "patient": ["known_patient_id", "-date", "-pk"],
    "accession": ["known_accession", "-pk"],
    "confidence": ["-confidence", "-pk"],
}


class FlagInput(forms.CheckboxInput):
    WORDS = {"true": True, "on": True, "1": True, "false": False, "0": False, "": False}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        word = data.get(name, "").lower()
        return self.WORDS.get(word, word)


class Flag(forms.BooleanField):
    """A checkbox that understands `0`, which Django's takes for yes, and refuses other words."""

    widget = FlagInput

    def to_python(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise forms.ValidationError("Use true or false.")
        return value


class FlagFilter(filters.BooleanFilter):
    field_class = Flag


class IdFilter(filters.NumberFilter):
    field_class = forms.IntegerField


@extend_schema_field(OpenApiTypes.STR)
class VersionFilter(filters.ModelChoiceFilter):
    pass


class CohortFilter(filters.FilterSet):
    date_from = filters.DateFilter("date", "gte", label="From", widget=forms.DateInput({"type": "date"}))
    date_to = filters.DateFilter("date", "lte", label="To", widget=forms.DateInput({"type": "date"}))
    version = VersionFilter(
        queryset=ModelVersion.objects.defer("manifest"),
        to_field_name="name",
        method="shapes_cohort",
        label="Model version",
        empty_label="As each case shows",
    )
    batch = IdFilter(method="in_batch", label="Batch", min_value=1, max_value=2**31)
    site = filters.CharFilter("known_site", label="Site", widget=forms.TextInput({"list": "known-site"}))
    device = filters.CharFilter(label="Device", widget=forms.TextInput({"list": "known-device"}))
    view = filters.CharFilter(label="View", widget=forms.TextInput({"list": "known-view"}))
    sex = filters.ChoiceFilter(
        choices=[("F", "Female"), ("M", "Male"), ("O", "Other")], label="Sex", empty_label="Any"
    )
    age_band = filters.ChoiceFilter(
        choices=[(band, band) for band in AGE_BANDS], method="in_age_band", label="Age", empty_label="Any"
    )
    reference = filters.ChoiceFilter(
        choices=[("label", "Confirmed label"), ("pcr", "PCR")],
        method="shapes_cohort",
        label="Reference",
        empty_label=None,
    )
    blind = FlagFilter(method="shapes_cohort", label="Blind reads only")
    samples = FlagFilter(method="shapes_cohort", label="Public samples")

    class Meta:
        model = Case
        fields: list[str] = []

    def shapes_cohort(self, cases: CaseQuerySet, *_: Any) -> CaseQuerySet:
        """Such a filter changes what is counted and how: see `cohort`."""
        return cases

    def in_batch(self, cases: CaseQuerySet, _: str, batch: int) -> CaseQuerySet:
        return cases.in_batch(batch)

    def in_age_band(self, cases: CaseQuerySet, _: str, band: str) -> CaseQuerySet:
        return cases.filter(age__range=AGE_BANDS[band])

    @property
    def chosen(self) -> dict[str, Any]:
        self.is_valid()
        return self.form.cleaned_data

    def cohort_of(self, cases: CaseQuerySet) -> Cohort:
        chosen = self.chosen
        return Cohort(cases, chosen["version"], chosen["reference"] == "pcr", chosen["blind"])

    @property
    def cohort(self) -> Cohort:
        return self.cohort_of(self.qs.filter(is_sample=self.chosen["samples"]))

    def in_words(self) -> Iterator[tuple[str, str]]:
        for name in CohortFilter.base_filters:
            if (value := self.chosen.get(name)) and (name, value) != ("reference", "label"):
                field = self.form.fields[name]
                words = dict(field.choices).get(value, value) if name in ("sex", "reference") else value
                yield str(field.label), "Yes" if value is True else str(words)


class CaseFilter(CohortFilter):
    """Whatever looks at a result matches only cases that are open to the user."""

    status = filters.ChoiceFilter(choices=Status.choices, label="Status", empty_label="Any")
    label = filters.ChoiceFilter(
        choices=list(RESULT_NAMES.items()), method="with_result", label="Result", empty_label="Any"
    )
    uncertain = FlagFilter(method="only_uncertain", label="Uncertain only")
    confirmed_label = filters.ChoiceFilter(
        choices=[("none", "Not confirmed"), *Answer.choices],
        method="with_label",
        label="Confirmed",
        empty_label="Any",
    )
    standing = filters.ChoiceFilter(choices=Standing.choices, method="shapes_cohort")
    row = filters.ChoiceFilter(
        choices=MATRIX_LABELS, method="shapes_cohort", help_text="A row of the matrix."
    )
    column = filters.ChoiceFilter(
        choices=MATRIX_LABELS, method="shapes_cohort", help_text="A column of the matrix."
    )
    errors_only = FlagFilter(method="shapes_cohort", help_text="The matrix without its diagonal.")
    order = filters.ChoiceFilter(
        choices=[
            ("newest", "Newest first"),
            ("oldest", "Oldest first"),
            ("date", "Study date, latest first"),
            ("patient", "Patient id"),
            ("accession", "Accession number"),
            ("confidence", "Most confident first"),
        ],
        method="shapes_cohort",
        label="Order",
        empty_label=None,
    )

    def with_result(self, cases: AnnotatedCases, _: str, label: str) -> AnnotatedCases:
        return cases.filter(is_open=True, result__label=label)

    def only_uncertain(self, cases: AnnotatedCases, _: str, wanted: bool) -> AnnotatedCases:
        return cases.filter(is_open=True, result__uncertain=True) if wanted else cases

    def with_label(self, cases: CaseQuerySet, _: str, label: str) -> CaseQuerySet:
        return cases.filter(confirmed_label="" if label == "none" else label)

    @property
    def wanted_standing(self) -> str:
        in_matrix = any(self.chosen.get(name) for name in ("row", "column", "errors_only"))
        return Standing.COUNTED if in_matrix else self.chosen.get("standing", "")

    def filter_queryset(self, queryset: QuerySet[Case]) -> QuerySet[Case]:
        cases, chosen = super().filter_queryset(queryset), self.chosen
        standing = self.wanted_standing
        if standing or chosen["samples"]:
            cases = cases.filter(is_sample=chosen["samples"])
        if standing:
            cases = self.cohort_of(cases).cases.filter(standing=standing)
        elif chosen["version"]:
            cases = cases.filter(predictions__version=chosen["version"])
        if chosen["blind"] and not standing:
            cases = cases.exclude(blind_label="").exclude(confirmed_label="")
        for name, side in (("row", "reference"), ("column", "called")):
            if chosen[name]:
                cases = cases.filter(**{side: chosen[name]})
        if chosen["errors_only"]:
            cases = cases.exclude(reference=F("called"))
        return self.ranked(cases).order_by(*self.ordering)

    def ranked(self, cases: CaseQuerySet) -> CaseQuerySet:
        if self.chosen["order"] != "confidence":
            return cases
        cohort = self.cohort_of(cases) if self.wanted_standing else Cohort(cases)
        confidence = Greatest(*(cohort.prediction(f"p_{label}") for label in LABELS))
        known = Q(is_open=True) & Q((cohort.prediction("id__isnull"), False))
        return cases.annotate(
            confidence=Choice(When(known, then=confidence), default=0.0, output_field=FloatField())
        )

    def confidence_of(self, case: Case) -> float:
        """Where `ranked` puts this case, which need not pass the filters."""
        version = self.chosen["version"] if self.wanted_standing else None
        prediction = case.predictions.filter(version=version).first() if version else case.result
        return max(prediction.probabilities.values()) if prediction and case.is_open else 0.0

    @property
    def ordering(self) -> list[str]:
        return ORDERINGS[self.chosen["order"] or "newest"]


def looks_at_results(parameters: Mapping[str, Any]) -> bool:
    by_result = ("label", "uncertain", "row", "column", "errors_only", "standing")
    return any(parameters.get(name) for name in by_result) or parameters.get("order") == "confidence"
