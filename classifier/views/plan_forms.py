"""The form for a validation's plan, and the forms that amend a running validation."""

from itertools import product
from typing import Any

from django import forms
from django.utils.text import capfirst

from classifier.models import Finding, ModelVersion, Role, User, Validation
from classifier.services.validations import plans
from classifier.stats.planning import METRICS, Criterion
from classifier.views.forms import PercentField, ReasonForm, ShortIdField

REVIEWERS = User.objects.filter(role__in=[Role.REVIEWER, Role.ADMIN], is_active=True)
ENDS = ("above", "expected")


class MarkField(forms.FloatField):
    """A pass mark or expected value. It accepts either 80 or 0.8, and is cleaned to a fraction."""

    def clean(self, value: Any) -> float | None:
        if (number := super().clean(value)) is None:
            return None
        if not (0 < number < 1 or 1 < number < 100):
            raise forms.ValidationError(
                "Enter a percentage below 100, such as 80, or a fraction, such as 0.8."
            )
        return number if number < 1 else round(number / 100, 8)


def _several(queryset: Any, **options: Any) -> forms.Field:
    return forms.ModelMultipleChoiceField(queryset, widget=forms.CheckboxSelectMultiple, **options)


class VersionsField(forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def label_from_instance(self, version: Any) -> str:
        return version.label


class PlanForm(forms.ModelForm):
    findings = _several(Finding.objects.all(), label="Findings")
    versions = VersionsField(ModelVersion.objects.defer("manifest"), label="Models")
    readers = _several(
        REVIEWERS, required=False, help_text="Readers are optional unless their answers are the reference."
    )
    adjudicators = _several(
        REVIEWERS, required=False, help_text="Adjudicators decide the answer when readers disagree."
    )

    class Meta:
        model = Validation
        fields = ["name", "reference", "reads_required", "sample_size", "seed", "one_film_a_patient"]
        labels = {"sample_size": "Random sample size", "one_film_a_patient": "One image per patient"}
        widgets = {"sample_size": forms.NumberInput({"placeholder": "All images"})}

    def __init__(self, data: Any, instance: Validation) -> None:
        super().__init__(data, instance=instance, prefix="plan")
        people, self.known = plans.people_of(instance), list(Finding.objects.all())
        versions = instance.versions.all() if instance.pk else ModelVersion.objects.filter(active=True)
        self.initial = {
            **self.initial,
            "findings": instance.targets,
            "versions": list(versions),
            "readers": people.readers,
            "adjudicators": people.adjudicators,
        }
        for finding in self.known:
            self._add_criteria(finding.code, plans.criteria_of(instance, finding.code))

    def _add_criteria(self, code: str, criteria: list[Criterion]) -> None:
        for metric, name in METRICS.items():
            known = next((each for each in criteria if each.metric == metric), None)
            scale, unit = (1, "") if metric == "auc" else (100, ", %")
            for end, label in zip(ENDS, ("must be above", "that you expect"), strict=True):
                self.fields[f"{code}-{metric}_{end}"] = MarkField(
                    label=f"{capfirst(name)} {label}{unit}",
                    required=False,
                    initial=known and f"{scale * getattr(known, end):g}",
                )
        prevalence = next((each.prevalence for each in criteria if each.prevalence), self.instance.prevalence)
        self.fields[f"{code}-prevalence"] = PercentField(
            label="Expected prevalence, %", required=False, initial=f"{100 * prevalence:g}"
        )

    def criteria_by_finding(self) -> list[tuple[Finding, list[forms.BoundField]]]:
        return [
            (each, [self[name] for name in self.fields if name.startswith(f"{each.code}-")])
            for each in self.known
        ]

    def clean(self) -> None:
        super().clean()
        given, plan = self.cleaned_data, self.instance
        plan.targets, plan.criteria = [each.code for each in given.get("findings", [])], []
        # The fields of a finding that is not chosen are hidden, so their errors could not be corrected.
        for name in [name for name in self.errors if "-" in name and name.split("-")[0] not in plan.targets]:
            del self.errors[name]
        for code in reversed(plan.targets):
            plan.prevalence = given.get(f"{code}-prevalence") or plan.prevalence
        for code, metric in product(plan.targets, METRICS):
            ends = {end: given.get(f"{code}-{metric}_{end}") for end in ENDS}
            if all(ends.values()):
                plan.criteria.append(
                    {"metric": metric, **ends, "target": code, "prevalence": given.get(f"{code}-prevalence")}
                )
            elif any(ends.values()) and not any(self.has_error(f"{code}-{metric}_{end}") for end in ENDS):
                self.add_error(f"{code}-{metric}_expected", "Give both numbers, or neither.")

    def keep(self, user: User) -> Validation | None:
        """Save and return the plan. If it is invalid, add the errors to the form and return None."""
        given = self.cleaned_data
        people = plans.People(list(given["readers"]), list(given["adjudicators"]))
        try:
            return plans.save(user, self.instance, list(given["versions"]), people)
        except forms.ValidationError as faults:
            for field, messages in faults.message_dict.items():
                self.add_error(field if field in self.fields else None, forms.ValidationError(messages))
        return None


class ExclusionForm(ReasonForm):
    short_id = ShortIdField(label="Case id")
    field_order = ["short_id"]


class ReassignForm(ReasonForm):
    giver = forms.ModelChoiceField(User.objects.none(), label="From")
    taker = forms.ModelChoiceField(REVIEWERS, label="To")
    count = forms.IntegerField(
        label="Number of images",
        help_text="Leave this empty to reassign all of their remaining work.",
        min_value=1,
        max_value=10**6,
        required=False,
    )
    field_order = ["giver", "taker", "count"]

    def __init__(self, data: Any, validation: Validation) -> None:
        super().__init__(data, prefix="move")
        self.fields["giver"].queryset = User.objects.filter(participations__validation=validation)  # type: ignore[attr-defined]
