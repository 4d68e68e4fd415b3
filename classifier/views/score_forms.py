"""The forms that upload a score sheet, and that set its scale and thresholds in the preview."""

from typing import Any, cast

from django import forms

from classifier.labels import PNEUMONIA
from classifier.services.labels import outside_models
from classifier.services.labels.label_import import finding_names
from classifier.services.shared.errors import Refusal
from classifier.sheets.score_models import OutsideModel, on_scale
from classifier.sheets.score_sheets import ScoreSheet
from classifier.views.sheet_forms import ChoicesForm, SheetForm


class ScoreSheetForm(SheetForm):
    name = forms.CharField(
        label="The model's name", max_length=120, help_text="Use the same name to add scores or findings."
    )
    target = forms.ChoiceField(label="Finding that the sheet scores", initial=PNEUMONIA, required=False)
    out_of = forms.FloatField(label="Scores are out of", initial=1)
    threshold = forms.FloatField(
        required=False,
        help_text="The lowest positive score. You can also enter it in the preview, after seeing the scores.",
    )
    replace = forms.BooleanField(label="This sheet corrects stored scores, and replaces them", required=False)

    def __init__(self, *arguments: Any, may_replace: bool, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not may_replace:
            del self.fields["replace"]
        self._findings = finding_names()
        choices = [*self._findings.items(), ("", "The three classes, as probabilities")]
        cast(forms.ChoiceField, self.fields["target"]).choices = choices
        self.fields["further"] = forms.MultipleChoiceField(
            label="Further findings",
            choices=list(self._findings.items()),
            widget=forms.CheckboxSelectMultiple,
            required=False,
        )

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name != "further"]

    def clean(self) -> None:
        if self.cleaned_data.get("further") and not self.cleaned_data.get("target"):
            self.add_error(
                "target", "Three probabilities cannot be combined with findings. Choose a finding."
            )

    def model(self) -> OutsideModel:
        given = self.cleaned_data
        thresholds = dict.fromkeys([given["target"], *given["further"]]) | {
            given["target"]: given["threshold"]
        }
        return outside_models.describe(
            given["name"],
            list(thresholds),
            list(thresholds.values()),
            given["out_of"],
            replace=given.get("replace", False),
        )


class ScoreChoicesForm(ChoicesForm):
    out_of = forms.FloatField(label="Scores are out of")

    def __init__(self, sheet: ScoreSheet, data: Any = None) -> None:
        super().__init__(sheet, data)
        self._described = model = sheet.model
        self.initial["out_of"] = model.out_of
        self._scale_names = ["out_of"]
        in_words = {each.code for each in sheet.summaries if each.results and each.lowest is None}
        for target in model.targets:
            if target.is_stored or (target.code in in_words and target.threshold is None):
                continue
            threshold = None if target.threshold is None else on_scale(target.threshold, model.out_of)
            field = forms.FloatField(label=f"Threshold for {target.name}", required=False, initial=threshold)
            self._add(f"threshold-{target.code}", field)
        if sheet.has_doubtful_scale:
            label = "The scale and the thresholds are right"
            self._add(
                "confirm_scale", forms.BooleanField(label=label, required=False, initial=model.confirm_scale)
            )

    def _add(self, name: str, field: forms.Field) -> None:
        self.fields[name] = field
        self._scale_names.append(name)

    def scale_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._scale_names]

    def clean(self) -> None:
        if self.errors:
            return
        given, earlier = self.cleaned_data, self._described
        codes = [each.code for each in earlier.targets]
        thresholds = [given.get(f"threshold-{code}") for code in codes]
        # The user's confirmation of the scale is dropped if they have also changed a column or a number.
        is_confirmed = given.get("confirm_scale", False) and set(self.changed_data) <= {"confirm_scale"}
        try:
            self.model = outside_models.describe(
                earlier.name, codes, thresholds, given["out_of"], is_confirmed, earlier.replace
            )
        except Refusal as refusal:
            self.add_error(None, str(refusal))
