"""The pages that upload a RIS export, preview it and import it."""

import hashlib
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize

from classifier.models import LabelSheet
from classifier.radiology.incoming import ReportStatus
from classifier.services.labels import report_previews
from classifier.services.labels.report_import import RowOutcome
from classifier.services.labels.report_previews import STARTED, Preview
from classifier.services.labels.sheet_import import APPLIED
from classifier.services.shared.errors import Refusal
from classifier.sheets.label_sheets import NOTHING, Choices
from classifier.sheets.limits import MAX_REPORT_BYTES, MAX_REPORTS
from classifier.sheets.report_columns import IMPORT_COLUMNS, report_table
from classifier.sheets.report_sheets import ReportSheet
from classifier.sheets.tables import BadTable
from classifier.views.common import Request, for_reviewers, page_of
from classifier.views.repeats import once
from classifier.views.sheet_forms import WORDS_AT_ONCE, ChoicesForm, SheetForm

USUAL_COLUMNS = ("accession", "report", "patient_id", "status", "date", "examination")
MEANINGS = [
    ("", "Not understood"),
    (ReportStatus.FINAL.value, "Final"),
    (ReportStatus.CORRECTED.value, "Corrected, with the whole text"),
    (ReportStatus.ADDENDUM.value, "Only an addendum"),
    (ReportStatus.PRELIMINARY.value, "Preliminary"),
    (ReportStatus.WITHDRAWN.value, "Withdrawn"),
    (NOTHING, "Leave these rows out"),
]
TONES = {"problem": "bad", "mismatched": "bad", "unreadable": "warn", "matched": "good", "waiting": "waiting"}


class ReportChoicesForm(forms.Form):
    date_order = ChoicesForm.base_fields["date_order"]

    def __init__(self, preview: Preview, choices: Choices, data: Any = None) -> None:
        super().__init__(data, initial={"date_order": preview.date_order})
        self._used, self._chosen = preview.columns, choices.words.get("status", {})
        headings = [("", "None"), *((name, name[:60]) for name in preview.headings)]
        for column, label in IMPORT_COLUMNS.items():
            self.fields[column] = forms.ChoiceField(
                choices=headings, required=False, initial=preview.columns.get(column), label=label
            )
        words = sorted(preview.unclear, key=lambda word: (word in self._chosen, -preview.unclear[word]))
        self._words = {
            f"word-{hashlib.sha256(word.encode()).hexdigest()[:12]}": word for word in words[:WORDS_AT_ONCE]
        }
        for name, word in self._words.items():
            self.fields[name] = forms.ChoiceField(
                choices=MEANINGS,
                required=False,
                initial=self._chosen.get(word),
                label=f"The status “{word}”",
                help_text=f"In {preview.unclear[word]:,} row{pluralize(preview.unclear[word])}",
            )

    def column_fields(self) -> list[forms.BoundField]:
        return [self[column] for column in IMPORT_COLUMNS if column in (*USUAL_COLUMNS, *self._used)]

    def spare_fields(self) -> list[forms.BoundField]:
        return [self[column] for column in IMPORT_COLUMNS if column not in (*USUAL_COLUMNS, *self._used)]

    def word_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._words]

    def choices(self) -> Choices:
        given = self.cleaned_data
        words = self._chosen | {word: given[name] for name, word in self._words.items()}
        return Choices(
            {column: given[column] for column in IMPORT_COLUMNS},
            {"status": {word: meaning for word, meaning in words.items() if meaning}},
            date_order=given["date_order"],
        )


@for_reviewers
def choose(request: Request) -> HttpResponse:
    form = SheetForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            sheet = ReportSheet(report_table(form.cleaned_data["file"].read(MAX_REPORT_BYTES + 1)))
        except BadTable as error:
            form.add_error("file", str(error))
        else:
            return redirect("report-preview", report_previews.keep_for_preview(request.user, sheet).uuid)
    context = {"form": form, "most_megabytes": MAX_REPORT_BYTES // 10**6, "most_reports": MAX_REPORTS}
    return render(request, "radiology/import.html", context)


@for_reviewers
@once
def preview(request: Request, uuid: UUID) -> HttpResponse:
    if not LabelSheet.objects.filter(uuid=uuid).exists():
        messages.error(request, report_previews.GONE)
        return redirect("import-reports")
    stored = get_object_or_404(LabelSheet.objects.of_reports(), uuid=uuid, user=request.user)
    shown = report_previews.preview_of(stored)
    form = ReportChoicesForm(shown, Choices(**stored.choices), request.POST or None)
    if request.method == "POST" and (stored.previewed or form.is_valid()):
        try:
            _act(request, stored, form)
        except Refusal as refusal:
            messages.error(request, str(refusal))
            if str(refusal) == report_previews.GONE:
                return redirect("import-reports")
        return redirect("report-preview", uuid)
    outcome, order = request.GET.get("outcome"), RowOutcome.values
    rows = [row for row in shown.rows if outcome in (None, row.outcome)]
    page = page_of(request, sorted(rows, key=lambda row: order.index(row.outcome)), 100)
    context = {
        "preview": shown,
        "form": form,
        "is_started": stored.previewed == STARTED,
        "counts": [(each, shown.counts.get(each, 0)) for each in RowOutcome],
        "outcome": outcome,
        "page": page,
        "rows": [(row, RowOutcome(row.outcome).label, TONES.get(row.outcome, "")) for row in page],
    }
    template = "import_done" if stored.previewed == APPLIED else "import_preview"
    return render(request, f"radiology/{template}.html", context)


def _act(request: Request, stored: LabelSheet, form: ReportChoicesForm) -> None:
    """Import the sheet if the user asked to and has not changed any choice. Otherwise update the preview."""
    if "import" in request.POST and (stored.previewed or not form.has_changed()):
        report_previews.apply_stored(stored)
    elif not stored.previewed:
        report_previews.choose(stored, form.choices())
        if "import" in request.POST:
            messages.error(
                request, "You had changed a choice, so nothing was imported yet. Check this preview."
            )
