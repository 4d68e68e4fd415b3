"""The forms that upload a sheet, and that choose its columns, unknown words and dates in the preview."""

import hashlib
from typing import Any

from django import forms
from django.template.defaultfilters import pluralize

from classifier.labels import ABSENT, NO_PNEUMONIA, PRESENT, SIDE_NAMES
from classifier.models import Label, Pcr
from classifier.sheets.columns import COLUMN_NAMES, UID_KEYS
from classifier.sheets.dates import DAY_FIRST, MONTH_FIRST
from classifier.sheets.label_sheets import MOST_DAYS, NOTHING, Choices, Sheet
from classifier.sheets.score_models import OutsideModel

# The number of unknown words shown at a time. More than this usually means that the wrong column was chosen.
# The rest are shown once these have been given a meaning.
WORDS_AT_ONCE = 40
MEANINGS = {"label": [*Label.choices, (NO_PNEUMONIA, SIDE_NAMES[NO_PNEUMONIA])], "pcr": Pcr.choices}
PRESENCES = [(each, SIDE_NAMES[each]) for each in (PRESENT, ABSENT)]


class SheetForm(forms.Form):
    file = forms.FileField(label="CSV or XLSX sheet")


class ChoicesForm(forms.Form):
    days = forms.IntegerField(min_value=0, max_value=MOST_DAYS, label="Most days between a test and an image")
    date_order = forms.ChoiceField(
        choices=[("", "Not chosen"), (DAY_FIRST, "Day first"), (MONTH_FIRST, "Month first")],
        required=False,
        label="Order of dates such as 5/6/2021",
    )
    # The model that a valid form describes, if the sheet holds scores.
    model: OutsideModel | None = None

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
                # The field is named after the word, because the word's position changes with the choices.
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
    """Return the form field name for a column.

    A finding's code gets a prefix, so that it cannot clash with another field.
    """
    return column if column in COLUMN_NAMES else f"finding-{column}"
