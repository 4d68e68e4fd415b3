from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.models import LabelSheet
from classifier.services.labels import label_import, score_import, sheet_import
from classifier.services.labels.label_import import Effect
from classifier.services.shared.errors import Refusal
from classifier.sheets.label_sheets import Choices, table_of
from classifier.sheets.tables import BadTable
from classifier.views.common import Request, for_reviewers, page_of, reporting_outcome
from classifier.views.repeats import once
from classifier.views.sheet_forms import ChoicesForm, ScoreSheetForm, SheetForm


@for_reviewers
def choose(request: Request) -> HttpResponse:
    form = SheetForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            table = table_of(form.cleaned_data["file"].read())
        except BadTable as error:
            form.add_error("file", str(error))
        else:
            return redirect(
                "label-preview", label_import.keep_for_preview(request.user, table, Choices()).uuid
            )
    return render(request, "labels/choose.html", {"form": form})


@for_reviewers
def choose_scores(request: Request) -> HttpResponse:
    form = ScoreSheetForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        data = form.cleaned_data.pop("file").read()
        try:
            model = score_import.outside_model(**form.cleaned_data)
            stored = label_import.keep_for_preview(
                request.user, table_of(data, model.spellings), Choices(), model
            )
            return redirect("label-preview", stored.uuid)
        except (BadTable, Refusal) as error:
            form.add_error(None, str(error))
    return render(request, "labels/choose_scores.html", {"form": form})


@for_reviewers
@once
def preview(request: Request, uuid: UUID) -> HttpResponse:
    stored = get_object_or_404(LabelSheet, uuid=uuid, user=request.user)
    sheet = label_import.sheet_of(stored)
    form = ChoicesForm(sheet, request.POST if "days" in request.POST else None)
    if form.is_valid():
        label_import.choose(stored, form.choices())
        if "previewed" not in request.POST or form.has_changed():
            if "previewed" in request.POST:
                messages.error(
                    request, "You had changed a choice, so nothing was imported yet. Check this preview."
                )
            return redirect("label-preview", uuid)
    if request.method == "POST" and not form.errors:
        with reporting_outcome(request):
            previewed = request.POST.get("previewed", "")
            planned = sheet_import.apply(request.user, sheet, previewed)
            messages.success(
                request, f"Rows imported: {sum(bool(row.writes) for row in planned)} of {len(planned)}."
            )
        return redirect("label-preview", uuid)
    planned = []
    with reporting_outcome(request):
        planned = sheet_import.preview(request.user, sheet)
    counts, effect = label_import.tally(planned), request.GET.get("effect")
    shown = sorted(
        (row for row in planned if effect in (None, row.effect)),
        key=lambda row: list(Effect).index(row.effect),
    )
    context = {
        "sheet": sheet,
        "form": form,
        "counts": [(each, counts[each]) for each in Effect],
        "effect": effect,
        "to_write": sum(bool(row.writes) for row in planned),
        "digest": label_import.digest(planned),
        "page": page_of(request, shown, 100),
    }
    return render(request, "labels/preview.html", context)
