"""The forms that upload a sheet, and that choose its columns, unknown words and dates in the preview."""

import hashlib
from typing import Any, cast

from django import forms
from django.template.defaultfilters import pluralize

from classifier.labels import ABSENT, NO_PNEUMONIA, PNEUMONIA, PRESENT, SIDE_NAMES
from classifier.models import Answer, Finding, Pcr
from classifier.sheets.columns import COLUMN_NAMES, UID_KEYS
from classifier.sheets.dates import DAY_FIRST, MONTH_FIRST
from classifier.sheets.label_sheets import MOST_DAYS, NOTHING, Choices, Sheet

# More unknown words than this mean a wrong column. The rest are offered once these have a meaning.
WORDS_AT_ONCE = 40
MEANINGS = {"label": [*Answer.choices, (NO_PNEUMONIA, SIDE_NAMES[NO_PNEUMONIA])], "pcr": Pcr.choices}
PRESENCES = [(each, SIDE_NAMES[each]) for each in (PRESENT, ABSENT)]


class SheetForm(forms.Form):
    file = forms.FileField(label="CSV or XLSX sheet")


class ScoreSheetForm(SheetForm):
    name = forms.CharField(
        label="The model's name", max_length=120, help_text="Use the same name to add scores or findings."
    )
    target = forms.ChoiceField(label="The sheet scores", initial=PNEUMONIA, required=False)
    out_of = forms.FloatField(label="Scores are out of", initial=1)
    threshold = forms.FloatField(
        required=False,
        help_text="The lowest positive score. For a new finding, the default is the middle of the scale.",
    )

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._findings = dict(Finding.objects.values_list("code", "name"))
        choices = [*self._findings.items(), ("", "The three classes, as probabilities")]
        cast(forms.ChoiceField, self.fields["target"]).choices = choices
        for code, name in self._findings.items():
            self.fields[f"threshold-{code}"] = forms.FloatField(label=name, required=False)

    def main_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.base_fields]

    def further_fields(self) -> list[forms.BoundField]:
        """Return a threshold field for each finding. Filling one in adds its finding to the import."""
        return [self[f"threshold-{code}"] for code in self._findings]

    def has_further_findings(self) -> bool:
        return any(field.value() for field in self.further_fields())

    def clean(self) -> None:
        if self.has_further_findings() and not self.cleaned_data.get("target"):
            self.add_error(
                "target", "Three probabilities cannot be combined with findings. Choose a finding."
            )

    def targets_and_thresholds(self) -> tuple[list[str], list[float | None]]:
        given = self.cleaned_data
        further = {code: each for code in self._findings if (each := given[f"threshold-{code}"]) is not None}
        if given["threshold"] is None and given["target"] in further:
            return list(further), list(further.values())
        return [given["target"], *further], [given["threshold"], *further.values()]


class ChoicesForm(forms.Form):
    days = forms.IntegerField(min_value=0, max_value=MOST_DAYS, label="Most days between a test and an image")
    date_order = forms.ChoiceField(
        choices=[("", "Not chosen"), (DAY_FIRST, "Day first"), (MONTH_FIRST, "Month first")],
        required=False,
        label="Order of dates such as 5/6/2021",
    )

    def __init__(self, sheet: Sheet, data: Any = None) -> None:
        super().__init__(data, initial={"days": sheet.choices.days, "date_order": sheet.date_order})
        self.sheet = sheet
        headers = [("", "None"), *((name, name[:60]) for name in sheet.table.names)]
        for column in sheet.spellings:
            name = sheet.name_of(column)
            self.fields[_field_name(column)] = forms.ChoiceField(
                choices=headers,
                required=False,
                initial=sheet.columns.get(column),
                label=name[0].upper() + name[1:],
            )
        self._words = {}
        for column, unclear in sheet.unclear.items():
            chosen = sheet.chosen_words(column)
            role = (
                f"for {sheet.findings[column]}"
                if column in sheet.findings
                else f"as a {COLUMN_NAMES[column]}"
            )
            words = sorted(unclear, key=lambda word: (word in chosen, -unclear[word]))[:WORDS_AT_ONCE]
            for word in words:
                # By the word and not its place, which changes with the choices.
                name = f"word-{column}-{hashlib.sha256(word.encode()).hexdigest()[:12]}"
                self._words[name] = column, word
                self.fields[name] = forms.ChoiceField(
                    choices=[
                        ("", "Not understood"),
                        *MEANINGS.get(column, PRESENCES),
                        (NOTHING, "No answer"),
                    ],
                    required=False,
                    initial=chosen.get(word),
                    label=f"“{word[:60]}” {role}",
                    help_text=f"In {unclear[word]:,} row{pluralize(unclear[word])}",
                )

    def column_fields(self) -> list[forms.BoundField]:
        return [self[_field_name(column)] for column in self.sheet.spellings if not self._is_spare(column)]

    def spare_fields(self) -> list[forms.BoundField]:
        """Return the fields of the findings and UIDs that the sheet does not use."""
        return [self[_field_name(column)] for column in self.sheet.spellings if self._is_spare(column)]

    def _is_spare(self, column: str) -> bool:
        return column not in self.sheet.columns and (column in self.sheet.findings or column in UID_KEYS)

    def word_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._words]

    def choices(self) -> Choices:
        given = self.cleaned_data
        words = {column: self.sheet.chosen_words(column) for column in (*MEANINGS, *self.sheet.findings)}
        for name, (column, word) in self._words.items():
            words[column].pop(word, None)
            words[column] |= {word: given[name]} if given[name] else {}
        return Choices(
            {column: given[_field_name(column)] for column in self.sheet.spellings},
            words,
            given["days"],
            given["date_order"],
        )


def _field_name(column: str) -> str:
    """Return the name of a column's field. A finding's has a prefix, since its code could be any word."""
    return column if column in COLUMN_NAMES else f"finding-{column}"
