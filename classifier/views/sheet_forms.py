"""The choices that a sheet's preview offers: its columns, its unknown words and its dates."""

import hashlib
from typing import Any

from django import forms
from django.template.defaultfilters import pluralize

from classifier.models import Answer, Pcr
from classifier.sheets.dates import DAY_FIRST, MONTH_FIRST
from classifier.sheets.label_sheets import COLUMN_NAMES, MOST_DAYS, NOTHING, Choices, Sheet

# More unknown words than this mean a wrong column. The rest are offered once these have a meaning.
WORDS_AT_ONCE = 40
MEANINGS = {"label": Answer.choices, "pcr": Pcr.choices}


class SheetForm(forms.Form):
    file = forms.FileField(label="CSV or XLSX sheet")


class ScoreSheetForm(SheetForm):
    name = forms.CharField(
        label="The model's name", max_length=120, help_text="The same name adds to its scores."
    )
    target = forms.ChoiceField(
        label="It gives",
        choices=[
            ("pneumonia", "A score for any pneumonia"),
            ("covid19", "A score for COVID-19"),
            ("", "Three probabilities"),
        ],
        initial="pneumonia",
        required=False,
    )
    out_of = forms.FloatField(label="Scores are out of", initial=1)
    threshold = forms.FloatField(
        required=False, help_text="From which one score is positive. Empty is half way."
    )


class ChoicesForm(forms.Form):
    days = forms.IntegerField(
        min_value=0, max_value=MOST_DAYS, label="Days between a test and a film, at most"
    )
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
            name = COLUMN_NAMES[column]
            self.fields[column] = forms.ChoiceField(
                choices=headers,
                required=False,
                initial=sheet.columns.get(column),
                label=name[0].upper() + name[1:],
            )
        self._words = {}
        for column, unclear in sheet.unclear.items():
            chosen = sheet.choices.words.get(column, {})
            words = sorted(unclear, key=lambda word: (word in chosen, -unclear[word]))[:WORDS_AT_ONCE]
            for word in words:
                # By the word and not its place, which changes with the choices.
                name = f"word-{column}-{hashlib.sha256(word.encode()).hexdigest()[:12]}"
                self._words[name] = column, word
                self.fields[name] = forms.ChoiceField(
                    choices=[("", "Not understood"), *MEANINGS[column], (NOTHING, "No answer")],
                    required=False,
                    initial=chosen.get(word),
                    label=f"“{word[:60]}” as a {COLUMN_NAMES[column]}",
                    help_text=f"In {unclear[word]:,} row{pluralize(unclear[word])}",
                )

    def column_fields(self) -> list[forms.BoundField]:
        return [self[column] for column in self.sheet.spellings]

    def word_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._words]

    def choices(self) -> Choices:
        given, words = (
            self.cleaned_data,
            {column: dict(self.sheet.choices.words.get(column, {})) for column in MEANINGS},
        )
        for name, (column, word) in self._words.items():
            words[column].pop(word, None)
            words[column] |= {word: given[name]} if given[name] else {}
        return Choices(
            {column: given[column] for column in self.sheet.spellings},
            words,
            given["days"],
            given["date_order"],
        )
