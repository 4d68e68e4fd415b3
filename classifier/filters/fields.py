"""Form fields for filters. An unknown or invalid parameter is reported as an error, never ignored."""

from collections.abc import Collection
from typing import Any

import django_filters as filters
from django import forms
from django.utils.safestring import SafeString, mark_safe
from django_filters.fields import ModelChoiceField
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field


class StrictForm(forms.Form):
    also: Collection[str] = ()
    """The names of other query parameters to accept, such as `page`."""

    def clean(self) -> None:
        for name in self.data:
            if name not in self.fields and name not in self.also:
                message = f"There is no filter called {name[:40]}."
                if name in ("accession", "patient_id"):
                    message += " Search for it instead, which keeps it out of URLs."
                self.errors[name] = self.error_class([message])
        for name, field in self.fields.items():
            values = set(self.data.getlist(name) if name in self.data else []) - {""}  # type: ignore[attr-defined]
            if len(values) > 1 and not isinstance(field, Several):
                self.add_error(name, f"{field.label or name} takes one value.")


class Repeated(forms.Widget):
    """A widget that renders one input for each value of a repeated filter."""

    def __init__(self, single: forms.Widget) -> None:
        super().__init__()
        self.single = single

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return [value for value in data.getlist(name) if value] if name in data else []

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        first, *others = value or [""]
        further = (self.single.render(name, each, {"aria-label": f"Or {name}"}, renderer) for each in others)
        return mark_safe("".join([self.single.render(name, first, attrs, renderer), *further]))


class Several(forms.Field):
    """A field for a filter that may be repeated in the URL, to match any of the given values."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.widget = Repeated(self.widget)

    def clean(self, value: list[str]) -> list[Any]:
        return [super(Several, self).clean(each) for each in dict.fromkeys(value)]


def _any_of(single: type[filters.Filter], field: type[forms.Field]) -> Any:
    return type(
        f"Any{single.__name__}",
        (single,),
        {"field_class": type(f"Several{field.__name__}", (Several, field), {})},
    )


AnyText = _any_of(filters.CharFilter, forms.CharField)
AnyChoice = _any_of(filters.ChoiceFilter, filters.ChoiceFilter.field_class)
AnyDate = _any_of(filters.DateFilter, forms.DateField)
AnyId = _any_of(filters.NumberFilter, forms.IntegerField)


class FlagInput(forms.CheckboxInput):
    WORDS = {"true": True, "on": True, "1": True, "false": False, "0": False, "": False}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        word = data.get(name, "").lower()
        return self.WORDS.get(word, word)


class Flag(forms.BooleanField):
    """A boolean field that rejects unknown words and reads `0` as false. Django's reads `0` as true."""

    widget = FlagInput

    def to_python(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise forms.ValidationError("Use true or false.")
        return value


class FlagFilter(filters.BooleanFilter):
    field_class = Flag


class VersionField(ModelChoiceField):
    def label_from_instance(self, version: Any) -> str:
        return version.label


@extend_schema_field(OpenApiTypes.STR)
class VersionFilter(filters.ModelChoiceFilter):
    field_class = VersionField


@extend_schema_field(OpenApiTypes.STR)
class TargetFilter(filters.ChoiceFilter):
    """A filter for the target finding. Each site defines its findings, so the API schema lists none."""
