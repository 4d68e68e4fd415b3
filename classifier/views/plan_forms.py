"""The guided form for a validation's plan, and the small ones that amend it."""

from typing import Any

from django import forms

from classifier.models import ModelVersion, Role, User, Validation
from classifier.services.validations import plans
from classifier.stats.planning import METRICS
from classifier.views.forms import PercentField, ReasonForm, ShortIdField

REVIEWERS = User.objects.filter(role__in=[Role.REVIEWER, Role.ADMIN], is_active=True)
ENDS = {"above": "Lower bound above, %", "expected": "You expect, %"}


def _several(queryset: Any, **options: Any) -> forms.Field:
    return forms.ModelMultipleChoiceField(queryset, widget=forms.CheckboxSelectMultiple, **options)


class PlanForm(forms.ModelForm):
    versions = _several(ModelVersion.objects.defer("manifest"), label="Models")
    readers = _several(REVIEWERS, required=False, help_text="Against another reference they are optional.")
    adjudicators = _several(REVIEWERS, required=False, help_text="They decide where readers disagree.")
    prevalence = PercentField(label="Share of films with the target, %")

    class Meta:
        model = Validation
        fields = [
            *("name", "target", "reference", "reads_required", "prevalence"),
            *("sample_size", "seed", "one_film_a_patient"),
        ]
        labels = {"sample_size": "Random sample (empty: all)"}

    def __init__(self, data: Any, instance: Validation) -> None:
        super().__init__(data, instance=instance, prefix="plan")
        people = plans.people_of(instance)
        versions = instance.versions.all() if instance.pk else ModelVersion.objects.filter(active=True)
        self.initial = {
            **self.initial,
            "versions": list(versions),
            "readers": people.readers,
            "adjudicators": people.adjudicators,
            "prevalence": f"{100 * instance.prevalence:g}",
            **{
                f"{each['metric']}_{end}": f"{100 * each[end]:g}"
                for each in instance.criteria
                for end in ENDS
            },
        }
        for metric, name in METRICS.items():
            for end, label in ENDS.items():
                self.fields[f"{metric}_{end}"] = PercentField(
                    label=f"{name[0].upper()}{name[1:]}: {label.lower()}", required=False
                )

    def criterion_fields(self) -> list[list[forms.BoundField]]:
        return [[self[f"{metric}_{end}"] for end in ENDS] for metric in METRICS]

    def clean(self) -> None:
        super().clean()
        self.instance.criteria = []
        for metric in METRICS:
            ends = {end: self.cleaned_data.get(f"{metric}_{end}") for end in ENDS}
            if all(ends.values()):
                self.instance.criteria.append({"metric": metric, **ends})
            elif any(ends.values()):
                self.add_error(f"{metric}_expected", "Give both numbers, or neither.")

    def keep(self, user: User) -> Validation | None:
        """None if the plan has a fault, which is then one of the form's errors."""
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
        label="Films (empty: all their work)", min_value=1, max_value=10**6, required=False
    )
    field_order = ["giver", "taker", "count"]

    def __init__(self, data: Any, validation: Validation) -> None:
        super().__init__(data, prefix="move")
        self.fields["giver"].queryset = User.objects.filter(participations__validation=validation)  # type: ignore[attr-defined]
