"""Filters for comparing models: the dashboard's filters, several versions and a target sensitivity."""

from typing import Any

import django_filters as filters
from django import forms
from drf_spectacular.utils import extend_schema_field

from classifier.filters.cohorts import CohortFilter, CohortForm
from classifier.filters.fields import Several, TargetFilter
from classifier.labels import CLASSES, COVID19
from classifier.models import ModelVersion
from classifier.services.metrics import side_by_side
from classifier.services.metrics.side_by_side import FEWEST_MODELS, MOST_MODELS, SideBySide

DEFAULT_SENSITIVITY = 0.9


class Versions(Several, forms.ModelChoiceField):
    default_error_messages = {"invalid_choice": "There is no model with that name."}

    def clean(self, value: list[str]) -> list[Any]:
        if not FEWEST_MODELS <= len(set(value)) <= MOST_MODELS:
            raise forms.ValidationError("Choose two, three or four models to compare.")
        return super().clean(value)


@extend_schema_field({"type": "array", "items": {"type": "string"}})
class VersionsFilter(filters.Filter):
    field_class = Versions


class Sensitivity(forms.FloatField):
    """A sensitivity, given as a fraction (0.9) or a percentage (90). Values below 1 are fractions."""

    def clean(self, value: Any) -> float:
        given = super().clean(value)
        share = DEFAULT_SENSITIVITY if given is None else given if given < 1 else round(given / 100, 8)
        if not 0.5 <= share <= 0.999:
            raise forms.ValidationError("The sensitivity to match must be between 50% and 99.9%.")
        return share


class SensitivityFilter(filters.NumberFilter):
    field_class = Sensitivity


class ComparisonForm(CohortForm):
    versions: list[ModelVersion]

    def clean(self) -> None:
        given = self.cleaned_data
        self.versions, target = given.pop("version", []), given.get("target")
        super().clean()
        given["version"] = None
        if not self.versions or self.errors:
            return
        if not (shared := side_by_side.shared_findings(self.versions)):
            self.add_error("version", "These models have no finding in common. Choose others.")
            return
        if given["reference"] == "pcr":
            target = COVID19
        given["target"] = target = shared[0] if target in (None, "", CLASSES) else target
        if lacking := [each.label for each in self.versions if target not in each.findings]:
            names = dict(self.fields["target"].choices)  # type: ignore[attr-defined]
            self.add_error(
                "target",
                f"There are no scores for {names[target]} from {' or '.join(lacking)}. "
                f"These models all score: {', '.join(names[code] for code in shared)}.",
            )


class ComparisonFilter(CohortFilter):
    version = VersionsFilter(
        queryset=ModelVersion.objects.defer("manifest"),
        to_field_name="name",
        method="shapes_cohort",
        label="Models",
        help_text="The name of a model version. Repeat the parameter to give two to four versions.",
    )
    target = TargetFilter(method="shapes_cohort", label="Finding", empty_label=None)
    sensitivity = SensitivityFilter(
        method="shapes_cohort",
        label="The sensitivity at which to compare the models, such as 0.9 or 90. The default is 90%.",
    )

    class Meta(CohortFilter.Meta):
        form = ComparisonForm

    def compare(self) -> SideBySide:
        return side_by_side.compare(self.cohort, self.form.versions, self.chosen["sensitivity"])
